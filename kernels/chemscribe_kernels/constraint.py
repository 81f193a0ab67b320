"""The grammar and copy constraint: output is labels, and runs of whole source words.

A grammar is an int64 table with one row a label (at most 63), whose columns are named below.
Row 0 is the end token, and its OPENS column holds the labels that may come first.

A hypothesis's state is three int64s: the labels that may come next, as bits; where in the source
the open value's tokens first occur; and how many it has so far, or -1 when no value is open.

`source` is int32 [2, length]: tokens, then flags that say where a value may start and end.
"""

import numpy as np
from numpy.typing import NDArray

from chemscribe_kernels.simd import inline, kernel

TOKEN, OPENS, CLOSES, TAKES_VALUE = range(4)
LABELS, FIRST, LENGTH = range(3)
STATE_SIZE = 3
STARTS, ENDS = 1, 2

Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]


@kernel
def start(grammar: Int64s, state: Int64s) -> None:
    """Overwrite `state` with that of an empty output."""
    state[LABELS], state[FIRST], state[LENGTH] = grammar[0, OPENS], 0, -1


@inline
def _run_occurs(source: Int32s, state: Int64s, position: int) -> bool:
    if not source[1, position] & STARTS:
        return False
    for i in range(state[LENGTH]):  # noqa: SIM110  (Numba has no generator expressions)
        if source[0, position + i] != source[0, state[FIRST] + i]:
            return False
    return True


@kernel
def allowed(grammar: Int64s, source: Int32s, state: Int64s, out: Int32s) -> int:
    """Write the distinct tokens that may come next to `out`, and return their number.

    `out` needs room for the source and the labels. The source's last token is never copied.
    """
    count = 0
    length = state[LENGTH]
    may_close = length < 0
    if length >= 0:
        last = source.shape[1] - 1
        final_end = last - 1
        while final_end >= 0 and not source[1, final_end] & ENDS:
            final_end -= 1
        for position in range(last - length + 1):
            if not _run_occurs(source, state, position):
                continue
            if length > 0 and source[1, position + length - 1] & ENDS:
                may_close = True
            # Past the last word there is nowhere for a value to end.
            if position + length <= final_end:
                out[count] = source[0, position + length]
                seen = 0
                while out[seen] != out[count]:
                    seen += 1
                count += seen == count
    if may_close:
        for label in range(len(grammar)):
            if state[LABELS] >> label & 1:
                out[count] = grammar[label, TOKEN]
                count += 1
    return count


@kernel
def advance(grammar: Int64s, source: Int32s, state: Int64s, token: int) -> None:
    """Update `state` in place for a token that `allowed` offered."""
    for label in range(len(grammar)):
        if grammar[label, TOKEN] == token:
            state[LABELS] = state[LABELS] & ~grammar[label, CLOSES] | grammar[label, OPENS]
            state[FIRST], state[LENGTH] = 0, 0 if grammar[label, TAKES_VALUE] else -1
            return
    for position in range(state[FIRST], source.shape[1] - state[LENGTH]):
        if source[0, position + state[LENGTH]] == token and _run_occurs(source, state, position):
            state[FIRST] = position
            state[LENGTH] += 1
            return
