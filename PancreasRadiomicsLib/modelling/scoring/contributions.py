"""Additive feature contributions: Shapley values against a baseline case."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from .predictors import Array

#: Up to this many inputs, all 2**n coalitions are evaluated. More would cost more than the four sampled
#: orders.
MAX_EXACT_INPUTS = 5


def compute_shapley_values(evaluate: Callable[[Array], Array], input_count: int) -> Array:
    """Divide the difference between a case's score and the baseline score among the inputs.

    The values always sum to that difference. Beyond `MAX_EXACT_INPUTS` they are the mean over four fixed
    orders of the inputs, which is still exact for interactions between pairs of inputs.

    Parameters
    ----------
    evaluate
        Maps a boolean array of shape (coalitions, inputs) to one score per coalition. True takes the input
        from the case, and False from the baseline. The first coalition is the baseline itself.
    """
    coalitions, weights = _build_design(input_count)
    return np.asarray(weights @ evaluate(coalitions))


@cache
def _build_design(input_count: int) -> tuple[Array, Array]:
    """Return the coalitions to evaluate, and the weight of each coalition's score in each input's value."""
    if input_count <= MAX_EXACT_INPUTS:
        return _build_exact_design(input_count)
    forward = np.arange(input_count)
    rotated = np.roll(forward, input_count // 2)
    positions = np.array([forward, input_count - 1 - forward, rotated, input_count - 1 - rotated])
    steps = np.arange(input_count + 1)
    coalitions = (positions[:, None, :] < steps[None, :, None]).reshape(-1, input_count)
    is_added = positions.T[:, :, None] == steps - 1
    is_next = positions.T[:, :, None] == steps
    weights = (is_added.astype(float) - is_next).reshape(input_count, -1) / len(positions)
    unique_coalitions, indices = np.unique(coalitions, axis=0, return_inverse=True)
    return unique_coalitions, weights @ np.eye(len(unique_coalitions))[indices.ravel()]


def _build_exact_design(input_count: int) -> tuple[Array, Array]:
    coalitions = (np.arange(2**input_count)[:, None] >> np.arange(input_count) & 1).astype(bool)
    size_weights = np.array(
        [1 / (input_count * math.comb(input_count - 1, size)) for size in range(input_count)]
    )
    other_counts = coalitions.sum(axis=1) - coalitions.T
    return coalitions, np.where(coalitions.T, 1, -1) * size_weights[other_counts]


def recalibrate_probabilities(probabilities: Array, intercept: float, slope: float) -> Array:
    """Return the probabilities whose log-odds are `intercept + slope * logit(probabilities)`."""
    clipped = np.clip(probabilities, 1e-12, 1 - 1e-12)
    log_odds = intercept + slope * np.log(clipped / (1 - clipped))
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
