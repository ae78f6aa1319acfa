"""Thresholds as a reader would write them."""

import numpy as np

from titra.arrays import Floats

AT_MOST = "\N{LESS-THAN OR EQUAL TO}"


def rounded(threshold: float, values: Floats) -> float:
    """The shortest number that parts `values` nearly as `threshold` does. It reads better, and is no one's own."""
    values = values.astype(np.float32)
    above = np.count_nonzero(values > np.float32(threshold))
    for digits in range(2, 9):
        short = float(f"{threshold:.{digits}g}")
        if abs(np.count_nonzero(values > np.float32(short)) - above) <= np.minimum(above, len(values) - above) / 50:
            break
    return short


def written(number: float) -> str:
    return np.format_float_positional(np.float32(number), trim="-")
