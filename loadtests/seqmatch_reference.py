"""SeqMatch in plain Python and NLTK: the kernel's twin in tests, and its peer in the benchmark."""

import re
import warnings

from nltk.translate.bleu_score import sentence_bleu

Step = tuple[str, list[str]]


def _steps(notation: str) -> list[Step]:
    parts = re.split(r"\[ ([a-z]+) \]", notation)
    steps = []
    for name, spaced in zip(parts[1::2], parts[2::2], strict=True):
        body, arguments = spaced[1:], set()
        for colon in (match.start() for match in re.finditer(":", body)):
            start, end = max(0, body.rfind(" ", 0, colon)), (body + "&").find("&", colon)
            if body[start:colon].strip() != "reagent" and body[colon + 2 : end].strip():
                arguments.add(body[start:end])
        steps.append((name if spaced else f"{name} ]", sorted(arguments)))
    return steps


def _reward(predicted: list[str], gold: list[str]) -> float:
    unused, total = list(gold), 0.0
    for argument in predicted:
        scores = [sentence_bleu([argument], other) for other in unused]
        if scores and max(scores) >= 0.8:
            total += max(scores)
            del unused[scores.index(max(scores))]
    return 2 * total / (len(predicted) + len(gold)) if predicted or gold else 1.0


def seqmatch(predicted: str, gold: str) -> tuple[float, float]:
    """SeqMatch-A and -O."""
    ours, theirs = _steps(predicted), _steps(gold)
    if not ours or not theirs:
        return (100.0, 100.0) if ours == theirs else (0.0, 0.0)
    table: dict[tuple[int, int, int], float] = {}
    with warnings.catch_warnings(action="ignore"):
        for i, a in enumerate(ours):
            for j, b in enumerate(theirs):
                for k, reward in enumerate(
                    (_reward(a[1], b[1]), 1.0) if a[0] == b[0] else (0.0, 0.0)
                ):
                    table[k, i, j] = reward
                    if i and j:
                        table[k, i, j] = max(
                            table[k, i - 1, j - 1] + reward, table[k, i - 1, j], table[k, i, j - 1]
                        )
    scale = 200 / (len(ours) + len(theirs))
    return scale * table[0, i, j], scale * table[1, i, j]
