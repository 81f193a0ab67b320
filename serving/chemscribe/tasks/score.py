"""Score predicted instructions against gold ones, with the ChemTrans paper's measures."""

from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher
from math import exp
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chemscribe.chemistry.notation import split_steps
from chemscribe.chemistry.operations import OPERATIONS
from chemscribe.errors import InputError
from chemscribe.interface import each
from chemscribe.limits import MAX_NOTATION_CHARACTERS
from chemscribe.v1.score_pb2 import Match, OperationErrors, PairScore, ScoreResponse
from chemscribe_kernels import seqmatch

_TYPES = {name: i for i, name in enumerate(OPERATIONS)}
_DEFECTIVE_BELOW = 0.6
_EXACT_ABOVE = 0.95


class Comparison(NamedTuple):
    seqmatch_a: float
    seqmatch_o: float
    rewards: NDArray[np.float64]
    predicted: NDArray[np.int64]
    gold: NDArray[np.int64]


def compare(predicted: str, gold: str) -> Comparison:
    """SeqMatch for one pair of procedures, whose words are one space apart."""
    bodies, tables, offset = [], [], 0
    for notation in (predicted, gold):
        rows = []
        for name, body in split_steps(notation):
            arguments = body.lstrip()
            # The authors' scorer misreads the name of an operation that ends the text.
            rows.append(
                (_TYPES[name], _TYPES[name] + 100 * (not body), offset, offset + len(arguments))
            )
            bodies.append(arguments)
            offset += len(arguments)
        tables.append(np.array(rows, np.int64).reshape(-1, 4))
    text = np.frombuffer("".join(bodies).encode("utf-32-le", "surrogatepass"), np.uint32)
    rewards = seqmatch.argument_rewards(text, *tables)
    return Comparison(*seqmatch.published_scores(rewards, *tables), rewards, *tables)


def score(predicted: str | Iterable[str], gold: str | Iterable[str]) -> ScoreResponse:
    predicted, gold = list(each(predicted)), list(each(gold))
    if len(predicted) != len(gold):
        raise InputError(f"predicted has {len(predicted)} procedures, but gold has {len(gold)}")
    if not gold:
        raise InputError("predicted and gold are empty")
    pairs, surface = [], []
    counts: Counter[tuple[int, str]] = Counter()
    for number, both in enumerate(zip(predicted, gold, strict=True), 1):
        ours, theirs = (
            _words(side, field, number)
            for side, field in zip(both, ("predicted", "gold"), strict=True)
        )
        texts = " ".join(ours), " ".join(theirs)
        pairs.append(_align(compare(*texts), counts))
        surface.append((bleu(ours, theirs, 2), bleu(ours, theirs, 4), _is_exact(*texts)))
    bleu2, bleu4, exact_match = (100 * fmean(column) for column in zip(*surface, strict=True))
    return ScoreResponse(
        seqmatch_a=fmean(pair.seqmatch_a for pair in pairs),
        seqmatch_o=fmean(pair.seqmatch_o for pair in pairs),
        bleu2=bleu2,
        bleu4=bleu4,
        exact_match=exact_match,
        errors=[
            OperationErrors(
                type=f"OPERATION_TYPE_{name.upper()}",  # type: ignore[arg-type]
                gold=counts[i, "gold"],
                duplicated=counts[i, "predicted"] - counts[i, "paired"],
                ignored=counts[i, "gold"] - counts[i, "paired"],
                defective=counts[i, "defective"],
            )
            for name, i in _TYPES.items()
            if counts[i, "gold"] or counts[i, "predicted"]
        ],
        pairs=pairs,
    )


def _words(notation: str, field: str, number: int) -> list[str]:
    try:
        if not isinstance(notation, str):
            raise InputError("it must be a string, such as a result's `notation`")
        if len(notation) > MAX_NOTATION_CHARACTERS:
            raise InputError(f"the limit is {MAX_NOTATION_CHARACTERS:,} characters")
        split_steps(notation)
    except InputError as error:
        raise InputError(f"{field} procedure {number}: {error}", field) from None
    return notation.split()


def _align(comparison: Comparison, counts: Counter[tuple[int, str]]) -> PairScore:
    """Also adds the pair's operations and errors to `counts`."""
    types = comparison.gold[:, seqmatch.TYPE].tolist()
    counts.update((i, "gold") for i in types)
    counts.update((i, "predicted") for i in comparison.predicted[:, seqmatch.TYPE].tolist())
    matches = []
    for p, g in seqmatch.align(comparison.rewards).tolist():
        reward = comparison.rewards.item(p, g)
        matches.append(Match(predicted=p, gold=g, arguments=100 * reward))
        counts[types[g], "paired"] += 1
        counts[types[g], "defective"] += reward < _DEFECTIVE_BELOW
    return PairScore(
        seqmatch_a=comparison.seqmatch_a, seqmatch_o=comparison.seqmatch_o, alignment=matches
    )


def bleu(words: list[str], reference: list[str], order: int) -> float:
    """BLEU with all its weight on one n-gram order, as the paper reports it."""
    if len(words) < order:
        return float(words == reference)
    ours, theirs = (
        Counter(zip(*(w[i:] for i in range(order)), strict=False)) for w in (words, reference)
    )
    return (ours & theirs).total() / ours.total() * min(1, exp(1 - len(reference) / len(words)))


def _is_exact(predicted: str, gold: str) -> bool:
    if predicted == gold:
        return True
    # Two upper bounds on the ratio, which spare most pairs the slow comparison.
    needed = _EXACT_ABOVE * (len(predicted) + len(gold)) / 2
    if (
        min(len(predicted), len(gold)) <= needed
        or (Counter(predicted) & Counter(gold)).total() <= needed
    ):
        return False
    return SequenceMatcher(None, predicted, gold).ratio() > _EXACT_ABOVE
