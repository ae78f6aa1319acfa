"""Multinomial logistic regression with a ridge penalty, fitted for each fold on the others."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from titra.arrays import Flags, Floats, Integers
from titra.data.actions import one_hot
from titra.forest.compiling import as_input, kernel
from titra.learn.models.terms import forward_selection, linear_terms

_MOST_COLUMNS, _MOST_ROWS, _MOST_CELLS = 64, 20_000, 300_000
_PENALTIES = 1000.0, 100.0, 10.0, 1.0, 0.1


def logistic_fits(
    x: Floats, label: Integers, possible: Flags, splits: Sequence[tuple[Integers, Integers]]
) -> tuple[Floats, list[Floats]]:
    """The scores [rows, columns], and each split's slopes [columns, labels]. The first split chooses the penalty.

    A split is its training rows and its held-out rows, each in random order.
    """
    labels, z = possible.shape[1], linear_terms(x)
    if z.shape[1] > _MOST_COLUMNS:
        some = splits[0][0][:_MOST_ROWS]
        z = z[:, forward_selection(z[some], one_hot(label[some], labels), _MOST_COLUMNS)]
    z = np.column_stack([z, np.ones(len(z), np.float32)])
    shrunk, most = np.append(np.ones(z.shape[1] - 1), 1e-3), min(_MOST_ROWS, _MOST_CELLS // labels)

    def fitted(rows: Integers, penalty: float, start: Floats) -> Floats:
        own, given = z[rows[:most]], (label[rows[:most]], possible[rows[:most]])
        # In these coordinates the problem is nearly round, so a few steps solve it.
        root = np.linalg.cholesky(
            (it := own.astype(float)).T @ it / max(labels, 4) + np.diag(penalty * shrunk + 1e-3)
        ).T
        back = np.linalg.inv(root)

        def objective(flat: Floats) -> tuple[float, Floats]:
            slopes = back @ flat.reshape(-1, labels)
            loss, slope = log_loss(own @ slopes.astype("f"), *given)
            pull = penalty * shrunk[:, None] * slopes
            return loss + np.sum(pull * slopes) / 2, (back.T @ (own.T @ slope + pull)).ravel()

        options = {"ftol": 1e-5, "maxiter": 25}
        found = minimize(objective, (root @ start).ravel(), jac=True, method="L-BFGS-B", options=options)
        return (back @ found.x.reshape(-1, labels)).astype("f")

    (training, held_out), zeros = splits[0], np.zeros((z.shape[1], labels), np.float32)
    held_out, (least, chosen, best) = held_out[:most], (np.inf, _PENALTIES[0], zeros)
    for penalty in _PENALTIES:
        slopes = fitted(training, penalty, best)
        if (loss := log_loss(z[held_out] @ slopes, label[held_out], possible[held_out])[0]) >= least:
            break
        least, chosen, best = loss, penalty, slopes
    # From zeros, since the first split's solution has seen the others' held-out patients.
    return z, [best, *(fitted(training, chosen, zeros) for training, _ in splits[1:])]


def softmax(logits: Floats, possible: Flags) -> Floats:
    """In single precision. No possible label gets less than e^-30 of the likeliest."""
    chances = np.exp(_lowered(as_input(logits, np.float32), as_input(possible))) * possible
    return chances / np.einsum("rl->r", chances)[:, None]


def log_loss(logits: Floats, label: Integers, possible: Flags) -> tuple[float, Floats]:
    """The summed log loss, and its slope in each logit."""
    slope, rows = softmax(logits, possible), np.arange(len(label))
    loss = -np.log(slope[rows, label]).sum(dtype=float)
    slope[rows, label] -= 1
    return float(loss), slope


@kernel(error_model="numpy")
def _lowered(logits: Floats, possible: Flags) -> Floats:
    out = np.empty(logits.shape, np.float32)
    for row in range(len(logits)):
        top = np.float32(-np.inf)
        for label in range(logits.shape[1]):
            top = max(top, logits[row, label]) if possible[row, label] else top
        for label in range(logits.shape[1]):
            out[row, label] = min(max(logits[row, label] - top, -30), 0)
    return out
