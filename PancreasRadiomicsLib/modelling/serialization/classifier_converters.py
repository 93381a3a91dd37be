"""The converters of classifiers other than trees. Importing this module registers them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .converters import (
    Steps,
    convert_classifier,
    convert_margins,
    make_affine,
    make_concatenation,
    make_function,
    make_link,
    make_scaling,
    make_selection,
    make_unsupported_error,
    register_classifier,
    register_margins,
)


def _make_average(branches: Sequence[Steps], class_count: int, weights: ArrayLike | None = None) -> Steps:
    weights = np.ones(len(branches)) if weights is None else np.asarray(weights, float)
    return [make_concatenation(branches), make_affine(np.kron(weights / weights.sum(), np.eye(class_count)))]


def _make_one_vs_rest(output_count: int) -> Steps:
    """Build the steps from one probability per class, or the positive class's alone, to probabilities."""
    return [make_affine([[-1.0], [1.0]], [1.0, 0.0])] if output_count == 1 else [make_function("l1")]


@register_margins("LinearSVC", "RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "Perceptron")
def _convert_linear_margins(classifier: Any) -> Steps:
    return [make_affine(classifier.coef_, classifier.intercept_)]


@register_classifier("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")
def _convert_logistic_regression(classifier: Any) -> Steps:
    return _convert_linear_margins(classifier) + make_link(len(classifier.intercept_))


@register_classifier("SGDClassifier")
def _convert_sgd_classifier(classifier: Any) -> Steps:
    output_count = len(classifier.intercept_)
    if classifier.loss == "log_loss":
        link = [make_function("logistic")]
    else:  # modified Huber
        link = [{"type": "clip", "range": [-1, 1]}, make_scaling(-1.0, 2.0, output_count)]
    return [*_convert_linear_margins(classifier), *link, *_make_one_vs_rest(output_count)]


@register_classifier("GaussianNB")
def _convert_gaussian_naive_bayes(classifier: Any) -> Steps:
    class_count, column_count = classifier.theta_.shape
    intercepts = np.log(classifier.class_prior_) - 0.5 * np.log(classifier.var_).sum(axis=1)
    return [
        make_selection(np.tile(np.arange(column_count), class_count)),
        make_scaling(classifier.theta_.ravel(), np.sqrt(classifier.var_).ravel(), classifier.theta_.size),
        make_function("square"),
        make_affine(np.kron(np.eye(class_count), np.full(column_count, -0.5)), intercepts),
        make_function("softmax"),
    ]


@register_classifier("QuadraticDiscriminantAnalysis")
def _convert_quadratic_discriminant(classifier: Any) -> Steps:
    branches = []
    for mean, rotation, variances, prior in zip(
        classifier.means_, classifier.rotations_, classifier.scalings_, classifier.priors_, strict=True
    ):
        intercept = np.log(prior) - 0.5 * np.log(variances).sum()
        whitening = [make_scaling(mean, 1.0, len(mean)), make_affine((rotation / np.sqrt(variances)).T)]
        branches.append(
            [*whitening, make_function("square"), make_affine(np.full(len(variances), -0.5), intercept)]
        )
    return [make_concatenation(branches), make_function("softmax")]


@register_classifier("MLPClassifier")
def _convert_perceptron(network: Any) -> Steps:
    steps: Steps = []
    for weights, intercepts in zip(network.coefs_, network.intercepts_, strict=True):
        steps += [make_affine(weights.T, intercepts), make_function(network.activation)]
    return steps[:-1] + make_link(network.n_outputs_)


@register_classifier("KNeighborsClassifier")
def _convert_nearest_neighbors(classifier: Any) -> Steps:
    orders = {"euclidean": 2, "manhattan": 1, "minkowski": classifier.p}
    if classifier.effective_metric_ not in orders or callable(classifier.weights):
        raise make_unsupported_error(classifier, "with this metric or weighting")
    step = {
        "type": "neighbors",
        "vectors": np.asarray(classifier._fit_X).tolist(),
        "classes": np.eye(len(classifier.classes_))[classifier._y].tolist(),
        "neighbor_count": classifier.n_neighbors,
        "order": orders[classifier.effective_metric_],
        "weights": classifier.weights or "uniform",
    }
    return [step]


def _convert_pairwise_margins(machine: Any) -> Steps:
    """Convert an SVC's one-vs-one margins. A linear kernel needs no support vectors."""
    if machine.kernel not in ("linear", "rbf", "poly", "sigmoid"):
        raise make_unsupported_error(machine, "with a custom kernel")
    class_count = len(machine.classes_)
    vector_classes = np.repeat(np.arange(class_count), machine.n_support_)
    weights = np.zeros((len(machine.intercept_), len(vector_classes)))
    for pair_weights, (first, second) in zip(weights, combinations(range(class_count), 2), strict=True):
        pair_weights[vector_classes == first] = machine.dual_coef_[second - 1, vector_classes == first]
        pair_weights[vector_classes == second] = machine.dual_coef_[first, vector_classes == second]
    if machine.kernel == "linear":
        return [make_affine(weights @ machine.support_vectors_, machine.intercept_)]
    kernel = {
        "type": "kernel",
        "kernel": machine.kernel,
        "gamma": float(machine._gamma),
        "offset": float(machine.coef0),
        "degree": int(machine.degree),
        "vectors": machine.support_vectors_.tolist(),
    }
    return [kernel, make_affine(weights, machine.intercept_)]


@register_margins("SVC", "NuSVC")
def _convert_support_vector_margins(machine: Any) -> Steps:
    class_count = len(machine.classes_)
    votes: Steps = [{"type": "pairwise-votes", "class_count": class_count}] if class_count > 2 else []
    return _convert_pairwise_margins(machine) + votes


@register_classifier("SVC", "NuSVC")
def _convert_support_vector_probabilities(machine: Any) -> Steps:
    """Convert libsvm's Platt scaling, with its iterative coupling of the pairwise probabilities."""
    sign = -1 if len(machine.classes_) == 2 else 1  # scikit-learn negates the margin of two classes.
    platt_scaling = make_affine(np.diag(-sign * machine._probA), -machine._probB)
    coupling = {"type": "pairwise-coupling", "class_count": len(machine.classes_)}
    return [*_convert_pairwise_margins(machine), platt_scaling, make_function("logistic"), coupling]


@register_classifier("CalibratedClassifierCV")
def _convert_calibrated_classifier(classifier: Any) -> Steps:
    if classifier.method not in ("sigmoid", "isotonic"):
        raise make_unsupported_error(classifier, f"with the method '{classifier.method}'")
    class_count = len(classifier.classes_)
    branches = []
    for member in classifier.calibrated_classifiers_:
        calibrators = member.calibrators
        if hasattr(member.estimator, "predict_proba"):
            steps = convert_classifier(member.estimator)
            steps += [make_selection([1])] if class_count == 2 else []
            steps += [make_function("logit")] if classifier.method == "sigmoid" else []
        else:
            steps = convert_margins(member.estimator)
        if classifier.method == "sigmoid":
            slopes, intercepts = np.transpose([(calibrator.a_, calibrator.b_) for calibrator in calibrators])
            steps += [make_affine(np.diag(-slopes), -intercepts), make_function("logistic")]
        else:
            curves = [[curve.X_thresholds_.tolist(), curve.y_thresholds_.tolist()] for curve in calibrators]
            steps.append({"type": "interpolate", "curves": curves})
        branches.append(steps + _make_one_vs_rest(len(calibrators)))
    return _make_average(branches, class_count)


@register_classifier("VotingClassifier")
def _convert_voting_classifier(classifier: Any) -> Steps:
    branches = [convert_classifier(member) for member in classifier.estimators_]
    return _make_average(branches, len(classifier.classes_), classifier._weights_not_none)


@register_classifier("BaggingClassifier")
def _convert_bagging_classifier(classifier: Any) -> Steps:
    branches = [
        [make_selection(columns), *convert_classifier(member)]
        for member, columns in zip(classifier.estimators_, classifier.estimators_features_, strict=True)
    ]
    return _make_average(branches, len(classifier.classes_))


@register_classifier("OneVsRestClassifier")
def _convert_one_vs_rest_classifier(classifier: Any) -> Steps:
    branches = [[*convert_classifier(member), make_selection([1])] for member in classifier.estimators_]
    return [make_concatenation(branches), *_make_one_vs_rest(len(branches))]


@register_classifier("StackingClassifier")
def _convert_stacking_classifier(classifier: Any) -> Steps:
    positive_column = [make_selection([1])] if len(classifier.classes_) == 2 else []
    branches = [
        convert_classifier(member) + positive_column if method == "predict_proba" else convert_margins(member)
        for member, method in zip(classifier.estimators_, classifier.stack_method_, strict=True)
    ]
    branches += [[]] if classifier.passthrough else []
    return [make_concatenation(branches), *convert_classifier(classifier.final_estimator_)]


@register_classifier("DummyClassifier")
def _convert_dummy_classifier(classifier: Any) -> Steps:
    probabilities = classifier.predict_proba(np.zeros((1, classifier.n_features_in_)))[0]
    return [
        make_function("isnan"),
        make_selection([0]),
        make_affine(np.zeros((len(probabilities), 1)), probabilities),
    ]
