"""What the copy constraint needs to know about a source."""

import numpy as np
from numpy.typing import NDArray

from chemscribe.tasks.tokens import Source
from chemscribe_kernels.constraint import ENDS, STARTS


def copy_table(source: Source) -> NDArray[np.int32]:
    """The kernels' `source` array: values start and end with a word's core."""
    table = np.zeros((2, len(source.tokens)), np.int32)
    table[0] = source.tokens
    table[1, [start for start, end in source.cores if start < end]] = STARTS
    table[1, [end - 1 for start, end in source.cores if start < end]] |= ENDS
    return table
