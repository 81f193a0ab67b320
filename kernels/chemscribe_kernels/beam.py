"""Beam search for a batch of independent requests, each in its own lane.

A lane's hypotheses are nodes of a tree, so reordering beams copies no history and no cache. The
rules are those of Transformers' `generate` with its defaults: twice the beam width is drawn, an
end token counts only from the top `width`, and ended hypotheses compete on their mean score.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chemscribe_kernels import constraint
from chemscribe_kernels.simd import WIDTH, fma, inline, kernel, load, splat, total

Floats = NDArray[np.float32]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]

# Columns of `Search.counts`. The live hypotheses are always the last LIVE of the NODES nodes.
SOURCE_LENGTH, BEAMS, MAX_TOKENS, CONSTRAINED, NODES, LIVE, DEPTH, ENDED, FAILED, URGENT = range(10)
# Columns of `Search.scores`.
MARGIN, BEST_TOTAL = range(2)


class Search(NamedTuple):
    """The state of every lane. A lane's last node is kept for the end of its best answer."""

    counts: Int32s  # [lanes, 10]
    scores: Floats  # [lanes, 2]
    source: Int32s  # [lanes, 2, source tokens], for the constraint
    tokens: Int32s  # [lanes, nodes]
    parents: Int32s  # [lanes, nodes]
    totals: Floats  # [lanes, nodes]: log-probability from the root
    states: Int64s  # [lanes, beams, 3]: the constraint's state for each live hypothesis
    ended: Floats  # [lanes, beams]: mean scores of ended hypotheses, best first


def new_search(lanes: int, beams: int, source_tokens: int, output_tokens: int) -> Search:
    nodes = (lanes, 2 + beams * output_tokens)
    return Search(
        np.zeros((lanes, 10), np.int32),
        np.zeros((lanes, 2), np.float32),
        np.zeros((lanes, 2, source_tokens), np.int32),
        np.zeros(nodes, np.int32),
        np.zeros(nodes, np.int32),
        np.zeros(nodes, np.float32),
        np.zeros((lanes, beams, constraint.STATE_SIZE), np.int64),
        np.zeros((lanes, beams), np.float32),
    )


def begin(
    search: Search,
    lane: int,
    source: Int32s,
    start_token: int,
    grammar: Int64s | None,
    *,
    beams: int,
    max_tokens: int,
    margin: float,
    urgent: bool,
) -> None:
    """Overwrite a lane. Hypotheses that fall `margin` nats behind the best are dropped."""
    settings = (source.shape[1], beams, max_tokens, grammar is not None)
    search.counts[lane] = (*settings, 1, 1, 0, 0, 0, urgent)
    search.scores[lane] = (margin, -np.inf)
    search.source[lane, :, : source.shape[1]] = source
    search.tokens[lane, 0], search.parents[lane, 0], search.totals[lane, 0] = start_token, -1, 0
    if grammar is not None:
        constraint.start(grammar, search.states[lane, 0])


def answer(search: Search, lane: int) -> tuple[list[int], list[float]]:
    """A finished lane's best tokens, and each one's log-probability."""
    path, parents = [-1], search.parents[lane, : search.counts[lane, NODES]].tolist()
    node = int(search.parents[lane, -1])
    while node >= 0:
        path.append(node)
        node = parents[node]
    path.reverse()
    return search.tokens[lane, path[1:]].tolist(), np.diff(search.totals[lane, path]).tolist()


@kernel
def live_rows(search: Search, urgent_only: bool) -> Int32s:
    """[3, m]: the lane, node and token of each live hypothesis, lane by lane."""
    rows = np.empty((3, search.counts[:, LIVE].sum()), np.int32)
    row = 0
    for lane in range(len(search.counts)):
        if urgent_only and not search.counts[lane, URGENT]:
            continue
        nodes = search.counts[lane, NODES]
        for node in range(nodes - search.counts[lane, LIVE], nodes):
            rows[0, row], rows[1, row], rows[2, row] = lane, node, search.tokens[lane, node]
            row += 1
    return rows[:, :row].copy()


@kernel
def ancestry(rows: Int32s, parents: Int32s) -> tuple[Int32s, Int32s]:
    """The nodes from the root to each row's own, padded with the root, and their number."""
    depths = np.zeros(rows.shape[1], np.int32)
    for row in range(len(depths)):
        node = rows[1, row]
        while node >= 0:
            depths[row], node = depths[row] + 1, parents[rows[0, row], node]
    paths = np.zeros((len(depths), depths.max()), np.int32)
    for row in range(len(depths)):
        node = rows[1, row]
        for depth in range(depths[row] - 1, -1, -1):
            paths[row, depth], node = node, parents[rows[0, row], node]
    return paths, depths


@inline
def _log_softmax(
    hidden: Floats, row: int, head: Floats, tokens: Int32s, count: int, out: Floats
) -> bool:
    """Score only `tokens[:count]`: the head's other rows are never read. False if not finite."""
    width, peak = head.shape[1], -np.inf
    for j in range(count):
        dots = splat(0)
        for i in range(0, width, WIDTH):
            dots = fma(load(hidden, row * width + i), load(head, tokens[j] * width + i), dots)
        out[j] = total(dots)
        peak = max(peak, out[j])
    summed = 0.0
    for j in range(count):
        summed += np.exp(out[j] - peak)
    shift = peak + np.log(summed)
    for j in range(count):
        out[j] -= shift
    return bool(np.isfinite(shift))


@inline
def _make_room(ranked: Floats, count: int, room: int, score: float) -> int:
    """Insert into a descending list of at most `room`, and return the place (`room` if none)."""
    place = count
    while place > 0 and score > ranked[place - 1]:
        if place < room:
            ranked[place] = ranked[place - 1]
        place -= 1
    if place < room:
        ranked[place] = score
    return place


@kernel
def advance(
    search: Search, rows: Int32s, hidden: Floats, head: Floats, grammar: Int64s, end_token: int
) -> Int32s:
    """Extend the lanes in `rows` by one token, in place, and return those that have finished.

    rows: from `live_rows`; hidden: [m, d]; head: [vocabulary, d].
    """
    most = 2 * search.ended.shape[1]
    room = max(len(head), search.source.shape[2] + len(grammar))
    options, logs = np.empty(room, np.int32), np.empty(room, np.float32)
    ranked, picks = np.empty(most, np.float32), np.empty((most, 2), np.int32)
    finished, done, row = np.empty(len(search.counts), np.int32), 0, 0
    while row < rows.shape[1]:
        lane = rows[0, row]
        counts = search.counts[lane]
        source = search.source[lane, :, : counts[SOURCE_LENGTH]]
        wanted, drawn = 2 * counts[BEAMS], 0
        for beam in range(counts[LIVE]):
            if counts[CONSTRAINED]:
                count = constraint.allowed(grammar, source, search.states[lane, beam], options)
            else:
                count = len(head)
                for token in range(count):
                    options[token] = token
            if not _log_softmax(hidden, row, head, options, count, logs):
                counts[FAILED] = 1
            so_far = search.totals[lane, counts[NODES] - counts[LIVE] + beam]
            for j in range(count):
                place = _make_room(ranked, drawn, wanted, so_far + logs[j])
                if place < wanted:
                    drawn = min(drawn + 1, wanted)
                    for i in range(drawn - 1, place, -1):
                        picks[i, 0], picks[i, 1] = picks[i - 1, 0], picks[i - 1, 1]
                    picks[place, 0], picks[place, 1] = beam, options[j]
            row += 1
        if counts[FAILED]:
            counts[LIVE] = 0
        else:
            _select(search, lane, source, ranked[:drawn], picks, grammar, end_token)
        if counts[LIVE] == 0:
            finished[done] = lane
            done += 1
    return finished[:done]


@kernel
def _select(
    search: Search,
    lane: int,
    source: Int32s,
    ranked: Floats,
    picks: Int32s,
    grammar: Int64s,
    end_token: int,
) -> None:
    """Turn a lane's ranked (beam, token) picks into ended and live hypotheses."""
    counts, ended = search.counts[lane], search.ended[lane]
    beams, first = counts[BEAMS], counts[NODES] - counts[LIVE]
    previous = search.states[lane].copy()
    floor = max(ranked[0], search.scores[lane, BEST_TOTAL]) - search.scores[lane, MARGIN]
    counts[DEPTH] += 1
    counts[LIVE] = 0
    for rank in range(len(ranked)):
        score, beam, token = ranked[rank], picks[rank, 0], picks[rank, 1]
        if score < floor:
            break
        if token == end_token or counts[DEPTH] == counts[MAX_TOKENS]:
            if rank >= beams:
                continue
            place = _make_room(ended, counts[ENDED], beams, score / np.float32(counts[DEPTH]))
            counts[ENDED] = min(counts[ENDED] + 1, beams)
            if place > 0:
                continue
            node, search.scores[lane, BEST_TOTAL] = -1, score
        elif counts[LIVE] < beams:
            node, state = counts[NODES], search.states[lane, counts[LIVE]]
            counts[NODES] += 1
            counts[LIVE] += 1
            if counts[CONSTRAINED]:
                for i in range(constraint.STATE_SIZE):
                    state[i] = previous[beam, i]
                constraint.advance(grammar, source, state, token)
        else:
            continue
        search.tokens[lane, node], search.parents[lane, node] = token, first + beam
        search.totals[lane, node] = score
    # Once every place is taken by an answer with a better mean, no live beam is likely to win.
    if counts[LIVE] and counts[ENDED] == beams:
        leader = search.totals[lane, counts[NODES] - counts[LIVE]]
        if leader / np.float32(counts[DEPTH]) <= ended[beams - 1]:
            counts[LIVE] = 0
