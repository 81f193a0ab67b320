"""SeqMatch: align two sequences of operations, rewarding agreement in their arguments.

This follows the ChemTrans authors' scorer, oddities included, so that figures compare with theirs.
"""

import numpy as np
from numpy.typing import NDArray

from chemscribe_kernels.simd import kernel

Int64s = NDArray[np.int64]
Doubles = NDArray[np.float64]
Text = NDArray[np.uint32]

# Columns of `steps`: the type, the type as the published score sees it, and the body's range.
TYPE, PUBLISHED_TYPE, START, END = range(4)
_SPACE, _COLON, _AMPERSAND = map(ord, " :&")
_OPENER = np.array([ord(c) for c in "reagent"], np.uint32)
_THRESHOLD = 0.8


@kernel
def _compare(text: Text, a: int, a_end: int, b: int, b_end: int) -> int:
    while a < a_end and b < b_end and text[a] == text[b]:
        a, b = a + 1, b + 1
    if a == a_end or b == b_end:
        return (a_end - a) - (b_end - b)
    return 1 if text[a] > text[b] else -1


@kernel
def _arguments(text: Text, steps: Int64s) -> tuple[Int64s, Int64s]:
    """Ranges [n, 2] of every step's arguments, and where each step's begin [steps + 1].

    Every colon with a value after it marks one, from the space before its key to the next `&`.
    Each step's are a sorted set, so that the score does not depend on their order.
    """
    ranges = np.empty((steps[-1, END] - steps[0, START] if len(steps) else 0, 2), np.int64)
    firsts, count = np.zeros(len(steps) + 1, np.int64), 0
    for step in range(len(steps)):
        start, end, limit = steps[step, START], steps[step, START], steps[step, END]
        for i in range(start, limit):
            if text[i] == _SPACE:
                start = i
            if text[i] != _COLON:
                continue
            end = max(end, i)
            while end < limit and text[end] != _AMPERSAND:
                end += 1
            key = start + (text[start] == _SPACE)
            if end - i <= 2 + (text[end - 1] == _SPACE):
                continue
            if i - key == len(_OPENER) and (text[key:i] == _OPENER).all():
                continue
            place, order = firsts[step], 1
            while place < count and order > 0:
                order = _compare(text, start, end, ranges[place, 0], ranges[place, 1])
                place += order > 0
            if order != 0:
                for later in range(count, place, -1):
                    ranges[later, 0], ranges[later, 1] = ranges[later - 1, 0], ranges[later - 1, 1]
                ranges[place, 0], ranges[place, 1] = start, end
                count += 1
        firsts[step + 1] = count
    return ranges, firsts


@kernel
def _bleu(
    text: Text, reference: int, reference_end: int, start: int, end: int, used: NDArray[np.uint8]
) -> float:
    """Character BLEU-4 of `text[start:end]`, or 0 as soon as it cannot reach the threshold."""
    length, reference_length = end - start, reference_end - reference
    if length < 4:
        return 0.0
    penalty = 1.0 if length >= reference_length else np.exp(1 - reference_length / length)
    needed, product = (_THRESHOLD / penalty) ** 4 - 1e-9, 1.0
    for n in range(1, 5):
        grams = matches = length - n + 1
        if product * min(1, (reference_length - n + 1) / grams) ** (5 - n) < needed:
            return 0.0
        for j in range(reference_length):
            used[j] = 0
        for i in range(start, end - n + 1):
            for j in range(reference, reference_end - n + 1):
                if (
                    text[i] == text[j]
                    and not used[j - reference]
                    and _compare(text, i, i + n, j, j + n) == 0
                ):
                    used[j - reference] = 1
                    break
            else:
                matches -= 1
                if product * matches < needed * grams:
                    return 0.0
        product *= matches / grams
    return float(penalty * product**0.25)


@kernel
def argument_rewards(text: Text, predicted: Int64s, gold: Int64s) -> Doubles:
    """[p, g]: how well two steps' arguments agree, from 0 to 1, or -1 if their types differ."""
    ours, our_firsts = _arguments(text, predicted)
    theirs, their_firsts = _arguments(text, gold)
    rewards = np.full((len(predicted), len(gold)), -1.0)
    taken, used = np.empty(len(theirs), np.bool_), np.empty(len(text), np.uint8)
    for p in range(len(predicted)):
        for g in range(len(gold)):
            if predicted[p, TYPE] != gold[g, TYPE]:
                continue
            first, last, total = their_firsts[g], their_firsts[g + 1], 0.0
            for j in range(first, last):
                taken[j] = False
            for i in range(our_firsts[p], our_firsts[p + 1]):
                best, partner = 0.0, -1
                for j in range(first, last):
                    if (
                        not taken[j]
                        and _compare(text, ours[i, 0], ours[i, 1], theirs[j, 0], theirs[j, 1]) == 0
                    ):
                        best, partner = 1.0, j
                for j in range(first, last if partner < 0 else first):
                    if not taken[j]:
                        score = _bleu(
                            text, ours[i, 0], ours[i, 1], theirs[j, 0], theirs[j, 1], used
                        )
                        if score > best:
                            best, partner = score, j
                if best >= _THRESHOLD:
                    total, taken[partner] = total + best, True
            count = our_firsts[p + 1] - our_firsts[p] + last - first
            rewards[p, g] = 2 * total / count if count else 1.0
    return rewards


@kernel
def published_scores(rewards: Doubles, predicted: Int64s, gold: Int64s) -> tuple[float, float]:
    """SeqMatch-A and -O, from 0 to 100. As in the authors' table, the first row and column do not
    carry their maxima along, which sometimes loses the first match."""
    rows, columns = rewards.shape
    if rows == 0 or columns == 0:
        return (100.0, 100.0) if rows == columns else (0.0, 0.0)
    table = np.empty((2, rows, columns))
    for p in range(rows):
        for g in range(columns):
            same = predicted[p, PUBLISHED_TYPE] == gold[g, PUBLISHED_TYPE]
            for k, reward in enumerate((rewards[p, g] * same, 1.0 * same)):
                if p and g:
                    reward = max(
                        table[k, p - 1, g - 1] + reward, table[k, p - 1, g], table[k, p, g - 1]
                    )
                table[k, p, g] = reward
    return 200 * table[0, -1, -1] / (rows + columns), 200 * table[1, -1, -1] / (rows + columns)


@kernel
def align(rewards: Doubles) -> Int64s:
    """[matches, 2]: the true best alignment. It pairs as many steps as can be, and of those
    alignments is the one whose arguments agree best."""
    rows, columns = rewards.shape
    table = np.zeros((rows + 1, columns + 1))
    for p in range(rows):
        for g in range(columns):
            paired = table[p, g] + rows + 1 + rewards[p, g] if rewards[p, g] >= 0 else 0.0
            table[p + 1, g + 1] = max(paired, table[p, g + 1], table[p + 1, g])
    pairs = np.empty((min(rows, columns), 2), np.int64)
    first = len(pairs)
    while rows and columns:
        if table[rows, columns] == table[rows - 1, columns]:
            rows -= 1
        elif table[rows, columns] == table[rows, columns - 1]:
            columns -= 1
        else:
            rows, columns, first = rows - 1, columns - 1, first - 1
            pairs[first, 0], pairs[first, 1] = rows, columns
    return pairs[first:]
