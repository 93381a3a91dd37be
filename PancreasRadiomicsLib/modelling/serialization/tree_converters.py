"""The converters of decision trees, forests and boosted trees. Importing this module registers them."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..scoring.predictors import Array, PredictorData
from .converters import Steps, make_affine, make_link, make_unsupported_error, register_classifier

#: Stands for an infinite threshold, with which a split separates only the missing values.
_MAX_THRESHOLD = 1e59


class _Tree(NamedTuple):
    """One tree's node arrays. A value above `threshold` goes right; in a leaf, `column` is negative."""

    column: Array
    threshold: Array
    left: Array
    right: Array
    missing_left: Array
    #: Of shape (nodes, outputs).
    values: Array


def _make_tree_sum(trees: Sequence[_Tree], precision: str = "float32") -> PredictorData:
    node_counts = [len(tree.column) for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    offsets = roots.repeat(node_counts)
    nodes = _Tree(*map(np.concatenate, zip(*trees, strict=True)))
    is_leaf = nodes.column < 0
    leaves, leaf_rows = np.unique(nodes.values[is_leaf], axis=0, return_inverse=True)
    left = nodes.left + offsets
    left[is_leaf] = leaf_rows.ravel()
    arrays = {
        "roots": roots,
        "column": np.maximum(nodes.column, -1),
        "threshold": np.where(is_leaf, 0, nodes.threshold.clip(-_MAX_THRESHOLD, _MAX_THRESHOLD)),
        "left": left,
        "right": np.where(is_leaf, 0, nodes.right + offsets),
        "missing_right": np.where(is_leaf | nodes.missing_left.astype(bool), 0, 1),
        "leaves": leaves,
    }
    return {"type": "tree-sum", "precision": precision} | {
        key: array.tolist() for key, array in arrays.items()
    }


def _read_tree(estimator: Any, values: Array) -> _Tree:
    tree = estimator.tree_
    return _Tree(
        tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.missing_go_to_left, values
    )


def _add_intercepts(tree_sum: PredictorData, intercepts: Array) -> Steps:
    return [tree_sum, make_affine(np.eye(len(intercepts)), intercepts), *make_link(len(intercepts))]


@register_classifier(
    "DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"
)
def _convert_forest(forest: Any) -> Steps:
    members = getattr(forest, "estimators_", [forest])
    tree_sum = _make_tree_sum([_read_tree(member, member.tree_.value[:, 0]) for member in members])
    return [tree_sum, make_affine(np.eye(len(forest.classes_)) / len(members))]


@register_classifier("GradientBoostingClassifier")
def _convert_gradient_boosting(booster: Any) -> Steps:
    if booster.init not in (None, "zero"):
        raise make_unsupported_error(booster, "with a custom init estimator")
    factor = 2 if booster.loss == "exponential" else 1
    output_vectors = factor * booster.learning_rate * np.eye(booster.estimators_.shape[1])
    trees = [
        _read_tree(member, member.tree_.value[:, 0] * output_vectors[output])
        for stage in booster.estimators_
        for output, member in enumerate(stage)
    ]
    intercepts = booster._raw_predict_init(np.zeros((1, booster.n_features_in_), np.float32))[0]
    return _add_intercepts(_make_tree_sum(trees), factor * intercepts)


@register_classifier("HistGradientBoostingClassifier")
def _convert_histogram_boosting(booster: Any) -> Steps:
    if booster.is_categorical_ is not None:
        raise make_unsupported_error(booster, "with categorical features")
    output_vectors = np.eye(booster.n_trees_per_iteration_)
    trees = [
        _Tree(
            np.where(predictor.nodes["is_leaf"], -1, predictor.nodes["feature_idx"]),
            predictor.nodes["num_threshold"],
            predictor.nodes["left"].astype(int),
            predictor.nodes["right"].astype(int),
            predictor.nodes["missing_go_to_left"],
            predictor.nodes["value"][:, None] * output_vectors[output],
        )
        for stage in booster._predictors
        for output, predictor in enumerate(stage)
    ]
    return _add_intercepts(_make_tree_sum(trees, "float64"), booster._baseline_prediction.ravel())


@register_classifier("AdaBoostClassifier")
def _convert_adaboost(booster: Any) -> Steps:
    if not all(hasattr(member, "tree_") for member in booster.estimators_):
        raise make_unsupported_error(booster, "with members other than trees")
    class_count = len(booster.classes_)
    votes = np.where(np.eye(class_count), 1, -1 / (class_count - 1))
    votes /= (class_count - 1) * booster.estimator_weights_.sum()
    trees = [
        _read_tree(member, weight * votes[member.tree_.value[:, 0].argmax(axis=1)])
        for member, weight in zip(booster.estimators_, booster.estimator_weights_, strict=False)
    ]
    return [_make_tree_sum(trees), *make_link(class_count)]


@register_classifier("XGBClassifier", "XGBRFClassifier")
def _convert_xgboost(classifier: Any) -> Steps:
    learner = json.loads(classifier.get_booster().save_raw("json"))["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        raise make_unsupported_error(classifier, "with a booster other than gbtree")
    model = learner["gradient_booster"]["model"]
    output_vectors = np.eye(max(model["tree_info"]) + 1)
    trees = []
    for tree, output in zip(model["trees"], model["tree_info"], strict=True):
        left = np.array(tree["left_children"])
        conditions = np.array(tree["split_conditions"], np.float32)  # In a leaf, this is its value.
        trees.append(
            _Tree(
                np.where(left < 0, -1, tree["split_indices"]),
                np.nextafter(conditions, np.float32(-np.inf)).astype(
                    float
                ),  # XGBoost sends equal values right.
                left,
                np.array(tree["right_children"]),
                np.array(tree["default_left"]),
                conditions.astype(float)[:, None] * output_vectors[output],
            )
        )
    base_scores = np.ravel(json.loads(learner["learner_model_param"]["base_score"]))
    intercepts = np.log(base_scores / (1 - base_scores)) if len(output_vectors) == 1 else base_scores
    return _add_intercepts(_make_tree_sum(trees), np.broadcast_to(intercepts, len(output_vectors)))
