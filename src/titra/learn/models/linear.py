"""Cross-fitted ridge regression.

Severity is often a little of many columns. Trees cut one column at a time and miss most of such a sum, which
would leave it to confound. A linear score hands it to them whole.
"""

import numpy as np

from titra.arrays import Floats, Integers
from titra.forest.compiling import as_input, kernel

_PENALTIES = 10.0 ** np.arange(-1, 8)
_MOST_COLUMNS = 500


def held_out_linear(x: Floats, targets: Floats, folds: Integers, counts: Floats) -> Floats:
    """Predictions of `targets` [rows, outputs] from the other folds, at the penalty that makes them best.

    Each row stands for `counts` equal ones, and holds the mean of their targets.
    """
    z = standardised(x, counts)
    centre = np.average(targets, axis=0, weights=counts)
    targets = (targets - centre) * counts[:, None]
    if z.shape[1] > _MOST_COLUMNS:
        z = z[:, np.argsort(-np.abs(z.T @ targets).sum(axis=1))[:_MOST_COLUMNS]]
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    grams = np.empty((len(members), z.shape[1], z.shape[1]))
    moments = np.empty((len(members), z.shape[1], targets.shape[1]))
    for fold, rows in enumerate(members):
        part = z[rows].astype(float)
        grams[fold], moments[fold] = (part.T * counts[rows]) @ part, part.T @ targets[rows]
    errors, fits = np.zeros(len(_PENALTIES)), []
    for gram, moment in zip(grams, moments, strict=True):
        strengths, axes = np.linalg.eigh(grams.sum(axis=0) - gram)
        along = axes.T @ (moments.sum(axis=0) - moment)
        slopes = axes @ (along / (np.abs(strengths)[:, None] + _PENALTIES[:, None, None]))
        errors += np.sum(slopes * (gram @ slopes - 2 * moment), axis=(1, 2))
        fits.append(slopes)
    predictions = np.empty_like(targets)
    for rows, slopes in zip(members, fits, strict=True):
        predictions[rows] = z[rows] @ slopes[errors.argmin()] + centre
    return predictions


def standardised(x: Floats, counts: Floats | None = None, *, flag_missing: bool = False) -> Floats:
    """With missing values at the mean, and outliers drawn in. `flag_missing` adds a column for each gappy one."""
    if flag_missing and (gappy := np.isnan(x).any(axis=0)).any():
        x = np.hstack([x, np.isnan(x[:, gappy])], dtype=x.dtype)
    return _standardised(as_input(x, np.float32), as_input(np.ones(len(x)) if counts is None else counts, np.float64))


@kernel(error_model="numpy")
def _standardised(x: Floats, counts: Floats) -> Floats:
    total, centre, squares = np.zeros(x.shape[1]), np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for row in range(len(x)):
        for column in range(x.shape[1]):
            known = x[row, column] == x[row, column]
            total[column] += counts[row] if known else 0.0
            centre[column] += counts[row] * x[row, column] if known else 0.0
    centre /= total
    for row in range(len(x)):
        for column in range(x.shape[1]):
            away = x[row, column] - centre[column]
            squares[column] += counts[row] * away * away if away == away else 0.0
    spread = np.sqrt(squares / total)
    # Rounding leaves a constant column a spread of its own.
    scale, z = np.where(spread > 1e-9 * np.abs(centre), 1 / spread, 0.0), np.empty(x.shape, np.float32)
    for row in range(len(x)):
        for column in range(x.shape[1]):
            score = (x[row, column] - centre[column]) * scale[column]
            z[row, column] = min(max(score, -5.0), 5.0) if score == score else 0.0
    return z
