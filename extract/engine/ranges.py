"""Many ranges of whole numbers at once."""

import numpy as np


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """One after the other: starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]."""
    return np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
