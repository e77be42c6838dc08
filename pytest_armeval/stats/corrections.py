"""Adjusted p-values for a family of comparisons."""

from collections.abc import Sequence
from typing import Literal

import numpy as np


def adjust(ps: Sequence[float], method: Literal["holm", "bh"]) -> list[float]:
    """Holm's step-down or Benjamini and Hochberg's step-up values, in the order given."""
    order = np.argsort(ps)
    rising, ranks = np.array(ps)[order], np.arange(1, len(ps) + 1)
    adjusted = np.empty(len(ps))
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(rising * ranks[::-1])
    else:
        adjusted[order] = np.minimum.accumulate((rising * len(ps) / ranks)[::-1])[::-1]
    # Rounded so that a value which equals alpha is not pushed past it.
    return [min(1.0, float(f"{p:.12g}")) for p in adjusted]
