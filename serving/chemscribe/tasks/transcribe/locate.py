"""Choose, for each value whose words occur more than once, the occurrence that is meant.

Procedures are told in order, and a reagent's amounts stand beside its name. So the choice is the
cheapest path through the steps, with each step's other values gathered round an anchor. Training
uses it to place gold values, and decoding to place the model's.
"""

from bisect import bisect_right
from collections.abc import Sequence
from math import sqrt

from chemscribe.tasks.transcribe.labels import NAME, Kind, Mark

Span = tuple[int, int]

_OTHER_SENTENCE = 4.0
_BACKWARD = 3.0
_REUSE = 12.0


def locate(marks: list[Mark], options: Sequence[list[Span]], sentences: list[int]) -> list[Mark]:
    """Return `marks` with each value placed at one of its `options`, which are word ranges.

    `sentences` holds the index of each sentence's first word.
    """
    groups = _groups(marks)
    chosen: dict[int, Span] = {}
    for _ in range(2):
        # The second pass knows which words the first gave to values that have no other choice.
        taken = {chosen[i]: i for i in chosen if len(options[i]) == 1}
        paths: list[tuple[float, Span, dict[int, Span]]] = [(0.0, (0, 0), {})]
        for new_step, members in groups:
            extended = []
            for anchor in options[members[0]]:
                best = None
                for cost, previous, used in paths:
                    cost += _move(previous, anchor, new_step, sentences) if used else anchor[0] / 50
                    placed = dict(used)
                    for i in members:
                        spans = [anchor] if i == members[0] else options[i]
                        extra, placed[i] = min(
                            (
                                _distance(anchor, span, sentences)
                                + _REUSE * (taken.get(span, i) != i or span in used.values()),
                                span,
                            )
                            for span in spans
                        )
                        cost += extra
                    if best is None or cost < best[0]:
                        best = (cost, anchor, placed)
                assert best is not None
                extended.append(best)
            paths = extended
        chosen = min(paths, key=lambda path: path[0])[2]
        if all(len(options[i]) == 1 for i in chosen):
            break
    return [
        mark._replace(first=chosen[i][0], end=chosen[i][1]) if i in chosen else mark
        for i, mark in enumerate(marks)
    ]


def _groups(marks: list[Mark]) -> list[tuple[bool, list[int]]]:
    """Each reagent, and each operation argument: whether it opens a step, and its marks."""
    groups: list[tuple[bool, list[int]]] = []
    new_step = True
    for i, mark in enumerate(marks):
        if mark.label.kind is Kind.OPERATION:
            new_step = True
        elif mark.label == NAME or mark.label.kind is Kind.OPERATION_KEY:
            groups.append((new_step, [i]))
            new_step = False
        elif mark.label.takes_value:
            groups[-1][1].append(i)
    return groups


def _distance(a: Span, b: Span, sentences: list[int]) -> float:
    apart = bisect_right(sentences, a[0]) != bisect_right(sentences, b[0])
    return sqrt(max(0, a[0] - b[1], b[0] - a[1])) + _OTHER_SENTENCE * apart


def _move(previous: Span, span: Span, new_step: bool, sentences: list[int]) -> float:
    backward = span[0] < previous[0]
    if new_step and not backward:
        return (span[0] - previous[0]) / 50 + sqrt(span[0] - previous[0]) / 10
    return _distance(previous, span, sentences) + _BACKWARD * backward * (1 if new_step else 0.3)
