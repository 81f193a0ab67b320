"""Cut a text into windows of whole sentences."""

from itertools import accumulate, pairwise
from math import ceil

from chemscribe.tasks.words import Word, sentence_starts

# A sentence longer than this many tokens is cut, at a comma or semicolon where it has one.
MAX_SENTENCE_TOKENS = 320


def plan_windows(words: list[Word], sizes: list[int], target: int) -> list[tuple[int, int]]:
    """Word ranges that cover the text, of about equal length and near `target` tokens or under.

    `sizes` holds each word's token count.
    """
    before = [0, *accumulate(sizes)]
    cuts = [0]
    for start, end in pairwise([*sentence_starts(words), len(words)]):
        cuts += _cut_sentence(words, before, start, end)
    windows = []
    start = 0
    seen = set()
    for previous, cut, following in zip(cuts, cuts[1:], cuts[2:], strict=False):
        left = before[-1] - before[start]
        even = left / max(1, ceil(left / target))
        here, there = before[cut] - before[start], before[following] - before[start]
        # The model loses count among identical sentences, so no window holds one twice.
        seen.add(_wording(words[previous:cut]))
        repeats = _wording(words[cut:following]) in seen
        # Nothing else would keep a value from running on into a list's next item.
        forced = repeats or words[cut].is_marker
        if forced or there - even > even - here or there > max(target, MAX_SENTENCE_TOKENS):
            windows.append((start, cut))
            start, seen = cut, set()
    return [*windows, (start, len(words))]


def _wording(words: list[Word]) -> tuple[str, ...]:
    return tuple(word.core for word in words)


def _cut_sentence(words: list[Word], before: list[int], start: int, end: int) -> list[int]:
    cuts = []
    while before[end] - before[start] > MAX_SENTENCE_TOKENS:
        last = start + 1
        while before[last + 1] - before[start] <= MAX_SENTENCE_TOKENS // 2:
            last += 1
        start = max(range(start + 1, last + 1), key=lambda i: (_pause(words[i - 1]), i))
        cuts.append(start)
    return [*cuts, end]


def _pause(word: Word) -> int:
    """How good a place to cut follows this word. A bare comma may sit inside "(5 g, 1 mol)"."""
    if word.trail.endswith((";", ".")) and word.core.isalpha() and len(word.core) > 3:
        return 3
    if word.trail.endswith(("),", ");", ").")):
        return 2
    return int(word.trail.endswith(","))
