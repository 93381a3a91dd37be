"""One outer fold of each recipe as a plain scikit-learn loop: the same steps and grids, one fit at a time.

Each `run_*` function takes the standardised training rows, and returns the probabilities of the test rows.
"""

from itertools import product

import numpy as np
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, mutual_info_score, roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances, linear_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from xgboost import XGBClassifier

from PancreasRadiomicsLib.modelling.classifiers.penalties import make_penalty_parameters

C_VALUES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)


def compute_class_weights(y: np.ndarray, exponent: float) -> dict[int, float]:
    return dict(enumerate((len(y) / 2 / np.bincount(y)) ** exponent))


def fit_out_of_bag_forest(x: np.ndarray, y: np.ndarray, **parameters: object) -> RandomForestClassifier:
    return RandomForestClassifier(oob_score=True, random_state=0, **parameters).fit(x, y)


def compute_inner_auc(model: BaseEstimator, x: np.ndarray, y: np.ndarray) -> float:
    if isinstance(model, SVC):
        return roc_auc_score(y, cross_val_predict(model, x, y, method="decision_function"))
    return roc_auc_score(y, cross_val_predict(model, x, y, method="predict_proba")[:, 1])


def drop_correlated(x: np.ndarray, order: np.ndarray, max_correlation: float) -> np.ndarray:
    correlation = np.abs(np.corrcoef(x.T))
    selected = []
    for column in order:
        if (correlation[column, selected] <= max_correlation).all():
            selected.append(column)
    return np.array(selected)


def make_lasso(row_count: int) -> LogisticRegression:
    penalty = make_penalty_parameters(1.5 / np.sqrt(0.75 * row_count))
    return LogisticRegression(l1_ratio=1, tol=1e-3, random_state=0, **penalty)


def make_booster() -> XGBClassifier:
    return XGBClassifier(n_estimators=50, max_depth=3, learning_rate=0.1, tree_method="exact", n_jobs=1)


def run_logistic(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    grid = [{name: [value]} for c in C_VALUES for name, value in make_penalty_parameters(c).items()]
    search = GridSearchCV(LogisticRegression(max_iter=300), grid, scoring="neg_log_loss")
    return search.fit(x, y).predict_proba(test_x)


def rank_by_ensemble(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    criteria = [
        [-stats.mannwhitneyu(column[y == 0], column[y == 1]).pvalue for column in x.T],
        [abs(stats.pearsonr(column, y).statistic) for column in x.T],
        [abs(stats.spearmanr(column, y).statistic) for column in x.T],
        abs(LogisticRegression(**make_penalty_parameters(0.1), max_iter=300).fit(x, y).coef_[0]),
        RandomForestClassifier(200, class_weight="balanced", random_state=0).fit(x, y).feature_importances_,
    ]
    return np.argsort(-stats.rankdata(criteria, axis=1).mean(axis=0))


def run_ipmn_risk(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    def fit_forest(
        columns: np.ndarray, tree_count: int, leaf_size: int, exponent: float
    ) -> RandomForestClassifier:
        class_weights = compute_class_weights(y, exponent)
        return fit_out_of_bag_forest(
            x[:, columns], y, n_estimators=tree_count, min_samples_leaf=leaf_size, class_weight=class_weights
        )

    def compute_auc(forest: RandomForestClassifier) -> float:
        return roc_auc_score(y, forest.oob_decision_function_[:, 1])

    order = rank_by_ensemble(x, y)
    subsets = (order[:size] for size in range(1, 21))
    selected = max(subsets, key=lambda columns: compute_auc(fit_forest(columns, 100, 3, 1)))
    forests = (fit_forest(selected, 500, *parameters) for parameters in product((3, 1), (1, 0.5, 1.5)))
    return max(forests, key=compute_auc).predict_proba(test_x[:, selected])


def run_ipmn_risk_svm(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    def score_subset(columns: np.ndarray) -> float:
        return compute_inner_auc(SVC(gamma=0.3 / len(columns), class_weight="balanced"), x[:, columns], y)

    order = rank_by_ensemble(x, y)
    selected = max((order[:size] for size in range(1, 21)), key=score_subset)
    grid = {
        "gamma": [gamma / len(selected) for gamma in (0.3, 0.1, 1)],
        "C": [1, 0.3, 3, 10],
        "class_weight": [compute_class_weights(y, exponent) for exponent in (1, 0.5, 1.5)],
    }
    search = GridSearchCV(SVC(), grid, scoring="roc_auc").fit(x[:, selected], y)
    calibrated = CalibratedClassifierCV(search.best_estimator_, ensemble=False)
    return calibrated.fit(x[:, selected], y).predict_proba(test_x[:, selected])


def run_ipmn_multimodal(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    """The last two columns are the cyst-fluid and neutrophil scores."""

    def stack_log_odds(probabilities: list[np.ndarray]) -> np.ndarray:
        return np.diff(np.log(np.array(probabilities) + 0.005))[..., 0].T

    forest = fit_out_of_bag_forest(
        x[:, :-2], y, n_estimators=200, max_features=3, min_samples_leaf=2, criterion="entropy"
    )
    train_scores = [forest.oob_decision_function_]
    test_scores = [forest.predict_proba(test_x[:, :-2])]
    for column in ([-2], [-1]):
        model = LogisticRegression(**make_penalty_parameters(10)).fit(x[:, column], y)
        train_scores.append(model.predict_proba(x[:, column]))
        test_scores.append(model.predict_proba(test_x[:, column]))
    return (
        LogisticRegression().fit(stack_log_odds(train_scores), y).predict_proba(stack_log_odds(test_scores))
    )


def compute_permutation_z(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    forest = RandomForestClassifier(200, random_state=int(rng.integers(2**31))).fit(x, y)
    losses = []
    for tree, in_bag_rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.arange(len(y)), in_bag_rows)
        permuted = np.where(np.eye(x.shape[1], dtype=bool)[:, None], rng.permutation(x[rows]), x[rows])
        is_correct = tree.predict(np.vstack([x[rows], *permuted])).reshape(-1, len(rows)) == y[rows]
        losses.append(is_correct[0].mean() - is_correct[1:].mean(axis=1))
    return np.mean(losses, axis=0) / np.maximum(np.std(losses, axis=0), 1e-12)


def select_by_boruta(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    p_values = np.array([stats.kruskal(*(column[y == label] for label in set(y))).pvalue for column in x.T])
    columns = drop_correlated(x, np.argsort(p_values)[: (p_values <= 0.05).sum()], 0.75)
    rng = np.random.default_rng(0)
    hit_counts = np.zeros(len(columns))
    decisions = np.zeros(len(columns))
    alpha = 0.01 / len(columns)
    for round_number in range(1, 101):
        active = columns[decisions >= 0]
        shadows = rng.permuted(x[:, np.resize(active, max(len(active), 5))], axis=0)
        importance = compute_permutation_z(np.hstack([x[:, active], shadows]), y, rng)
        hit_counts[decisions >= 0] += importance[: len(active)] > importance[len(active) :].max()
        decisions[(decisions == 0) & (stats.binom.sf(hit_counts - 1, round_number, 0.5) < alpha)] = 1
        decisions[(decisions == 0) & (stats.binom.cdf(hit_counts, round_number, 0.5) < alpha)] = -1
        if decisions.all():
            break
    return columns[decisions > 0]


def run_cyst_subtype(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    selected = select_by_boruta(x, y)
    grid = product((3000, 2000, 1000, 500), {min(count, len(selected)) for count in (2, 1, 3, 4, 6)})
    forests = (
        fit_out_of_bag_forest(x[:, selected], y, n_estimators=tree_count, max_features=feature_count)
        for tree_count, feature_count in grid
    )
    best = max(forests, key=lambda forest: accuracy_score(y, forest.oob_decision_function_.argmax(1)))
    return best.predict_proba(test_x[:, selected])


def run_cyst_subtype_svm(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    selected = select_by_boruta(x, y)
    kernels = [
        linear_kernel,
        lambda a, b: np.exp(-euclidean_distances(a, b) / np.sqrt(a.shape[1])),
        rbf_kernel,
        lambda a, b: np.exp(-((a[:, None] - b) ** 2)).sum(axis=2),
    ]
    search = GridSearchCV(SVC(), {"kernel": kernels, "C": range(1, 11)}, cv=4).fit(x[:, selected], y)
    calibrated = CalibratedClassifierCV(search.best_estimator_, cv=4, ensemble=False)
    return calibrated.fit(x[:, selected], y).predict_proba(test_x[:, selected])


def run_cyst_subtype_ann(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    selected = select_by_boruta(x, y)
    network = MLPClassifier(activation="logistic", solver="lbfgs", max_iter=100, tol=1e-3, random_state=0)
    grid = {"hidden_layer_sizes": range(10, 16), "alpha": [0.125, 0.25, 0.5, 1, 2, 4]}
    return GridSearchCV(network, grid, cv=4).fit(x[:, selected], y).predict_proba(test_x[:, selected])


def rank_by_mrmr(x: np.ndarray, y: np.ndarray) -> list[int]:
    levels = np.digitize(x, [-0.5, 0.5]).T
    relevance = np.array([mutual_info_score(column, y) for column in levels])
    linkage = hierarchy.linkage(squareform(1 - np.abs(np.corrcoef(x.T)), checks=False), "complete")
    clusters = hierarchy.fcluster(linkage, 0.2, "distance")
    remaining = [
        max(np.flatnonzero(clusters == cluster), key=relevance.__getitem__) for cluster in set(clusters)
    ]
    ranking = []
    redundancy = np.zeros(x.shape[1])
    while remaining and len(ranking) < 20:
        scores = relevance - redundancy / max(len(ranking), 1)
        ranking.append(max(remaining, key=scores.__getitem__))
        remaining.remove(ranking[-1])
        redundancy[remaining] += [
            mutual_info_score(levels[column], levels[ranking[-1]]) for column in remaining
        ]
    return ranking


def run_one_phase(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    ranking = rank_by_mrmr(x, y)
    forest = RandomForestClassifier(15, min_samples_leaf=10, random_state=0)
    selected = []
    best_auc = -1.0
    for start in range(0, len(ranking), 3):
        subset = selected + ranking[start : start + 3]
        if (auc := compute_inner_auc(forest, x[:, subset], y)) > best_auc:
            selected = subset
            best_auc = auc
    return forest.fit(x[:, selected], y).predict_proba(test_x[:, selected])


def run_aip_vs_pdac(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    phases = np.array_split(np.arange(x.shape[1]), 3)
    return np.mean([run_one_phase(x[:, columns], y, test_x[:, columns]) for columns in phases], axis=0)


def count_lasso_selections(x: np.ndarray, y: np.ndarray, resample_count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    lasso = make_lasso(len(y))
    counts = np.zeros(x.shape[1])
    for _ in range(resample_count):
        rows = rng.permutation(len(y))[: int(0.75 * len(y))]
        counts += lasso.fit(x[rows] * rng.choice([0.5, 1], x.shape[1]), y[rows]).coef_[0] != 0
    return counts


def run_whole_pancreas(x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
    counts = count_lasso_selections(x, y, 200)
    columns = drop_correlated(x, np.argsort(-counts)[: np.count_nonzero(counts)], 0.4)
    models = (
        make_booster(),
        RandomForestClassifier(50),
        AdaBoostClassifier(n_estimators=50),
        ExtraTreesClassifier(50),
    )
    importance = np.zeros(len(columns))
    for seed in range(2):
        for rows, _ in StratifiedKFold(shuffle=True, random_state=seed).split(x, y):
            importance += sum(
                model.fit(x[rows][:, columns], y[rows]).feature_importances_ for model in models
            )
    selected = columns[np.argsort(-importance)[:8]]
    grid = {"n_estimators": [400, 200, 100, 50], "max_depth": [2, 3, 5, 8, None]}
    search = GridSearchCV(RandomForestClassifier(random_state=0), grid, scoring="roc_auc")
    return search.fit(x[:, selected], y).predict_proba(test_x[:, selected])
