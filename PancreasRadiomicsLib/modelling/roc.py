"""The two ROC statistics that fitting needs: the area under the curve and the decision threshold.

`y` holds class indices, and scores have the classes on their last axis. Of two classes the second is
positive.
"""

import numpy as np

from .scoring.predictors import Array


def get_scored_classes(y: Array, scores: Array) -> list[int]:
    """List the classes that are each compared with the rest: the second of two, or all that occur in `y`."""
    return [1] if scores.shape[-1] == 2 else np.flatnonzero(np.bincount(y)).tolist()


def compute_auc(y: Array, scores: Array) -> float:
    """Compute the AUC of (rows, classes) scores: the macro one-vs-rest AUC for more than two classes.

    The searches call this thousands of times, and `sklearn.metrics.roc_auc_score` is far slower on small
    inputs.
    """
    aucs = []
    for class_index in get_scored_classes(y, scores):
        negatives = np.sort(scores[y != class_index, class_index])
        positives = scores[y == class_index, class_index]
        doubled_wins = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
        aucs.append(doubled_wins.sum() / (2 * len(negatives) * len(positives)))
    return float(sum(aucs) / len(aucs))


def find_youden_threshold(y: Array, probabilities: Array) -> float | None:
    """Find the threshold that maximises sensitivity plus specificity; None for more than two classes.

    It lies midway between two adjacent probabilities. Of several maxima, the middle one is taken.
    """
    if probabilities.shape[1] > 2:
        return None
    levels, level_indices = np.unique(probabilities[:, 1].round(12), return_inverse=True)
    if len(levels) < 2:
        return 0.5
    is_positive = y == 1
    row_gains = np.where(is_positive, -1 / is_positive.sum(), 1 / (~is_positive).sum())
    youden_indices = np.bincount(level_indices, row_gains).cumsum()[:-1]
    maxima = np.flatnonzero(youden_indices >= youden_indices.max() - 1e-12)
    return float(levels[maxima[len(maxima) // 2] :][:2].mean())
