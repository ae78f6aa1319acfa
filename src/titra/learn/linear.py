"""Cross-fitted ridge regression.

Severity is often a little of many columns. Trees cut one column at a time and miss most of such a sum, which
would leave it to confound. A linear score hands it to them whole.
"""

import numpy as np

from titra.arrays import Floats, Integers

_PENALTIES = 10.0 ** np.arange(-1, 8)
_MOST_COLUMNS = 500


def held_out_linear(x: Floats, targets: Floats, folds: Integers, counts: Floats) -> Floats:
    """Predictions of `targets` [rows, outputs] from the other folds, at the penalty that makes them best.

    Each row stands for `counts` equal ones, and holds the mean of their targets.
    """
    z = _standardised(x, counts)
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


def _standardised(x: Floats, counts: Floats) -> Floats:
    """With missing values at the mean, and outliers drawn in."""
    z = np.zeros(x.shape, np.float32, order="F")
    for index, column in enumerate(x.T):
        present = ~np.isnan(column)
        if len(known := column[present].astype(float)) and np.ptp(known):
            known -= np.average(known, weights=counts[present])
            z[present, index] = np.clip(known / np.average(known**2, weights=counts[present]) ** 0.5, -5, 5)
    return np.ascontiguousarray(z)
