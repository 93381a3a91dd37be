"""Each recipe at its paper's size, against a plain scikit-learn loop that does the same search.

    python -m benchmarks.recipes [CONFIGURATION ...] [--plain-folds N]
    python -m benchmarks.recipes [CONFIGURATION ...] --commands | --tenfold
    python -m benchmarks.recipes --kernels

The tables are synthetic. `Whole train` is every fold, the baselines, the paper's usual comparisons, the final
fit and the report. `Cross-validation` is the part of that which cross-validates the recipe's own model. The
plain loop would take hours, so it runs only the first folds, on one core; its time is scaled to all folds and
divided by the number of cores. `--plain-folds 0` skips it. `--commands` times `train` and `validate` as fresh
processes, and `train` also as the first command after installation. Its tables have skewed, tied and missing
values and two clinical predictors, which add models to compare. `--tenfold` does so on ten times the
patients, without the first run. `--kernels` times each built-in kernel against the library that it replaces.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib import estimators
from PancreasRadiomicsLib.features.kernels.threads import get_thread_count
from PancreasRadiomicsLib.modelling.classifiers.forest import grow_forest
from PancreasRadiomicsLib.modelling.evaluation.cross_validation import make_repeated_splits
from PancreasRadiomicsLib.modelling.evaluation.result import Evaluation
from PancreasRadiomicsLib.modelling.fitting import limit_fit_threads
from PancreasRadiomicsLib.modelling.selection import boosting
from PancreasRadiomicsLib.modelling.selection.extra_trees import compute_extra_trees_importance
from PancreasRadiomicsLib.modelling.warm_up import compile_training_kernels
from Testing.support.feature_tables import (
    PAPER_SIZES,
    build_dataset,
    get_recipe_columns,
    make_synthetic_table,
    write_stability_directory,
)

from . import sklearn_recipes
from .timing import measure_best_seconds, measure_interleaved, print_table, run_process

#: The plain loop of each "recipe" or "recipe/classifier". Those without a classifier run by default.
CONFIGURATIONS = {
    "ipmn-risk": sklearn_recipes.run_ipmn_risk,
    "ipmn-multimodal": sklearn_recipes.run_ipmn_multimodal,
    "cyst-subtype": sklearn_recipes.run_cyst_subtype,
    "aip-vs-pdac": sklearn_recipes.run_aip_vs_pdac,
    "whole-pancreas": sklearn_recipes.run_whole_pancreas,
    "logistic": sklearn_recipes.run_logistic,
    "ipmn-risk/svm": sklearn_recipes.run_ipmn_risk_svm,
    "cyst-subtype/svm": sklearn_recipes.run_cyst_subtype_svm,
    "cyst-subtype/ann": sklearn_recipes.run_cyst_subtype_ann,
}
HEADER = (
    "Configuration", "Patients x features", "Repeats x folds", "Whole `train` (s)", "Whole `train` (CPU s)",
    "Cross-validation (s)", "Prediction (ms)", "Speed-up", "Speed-up in CPU time", "Log loss, recipe / plain",
)  # fmt: skip
COMMAND_HEADER = (
    "Configuration", "Patients x features", "First `train` (s)", "`train` (s)", "Peak memory (MB)",
    "Model (MB)", "`validate` (s)", "Peak memory (MB)",
)  # fmt: skip
KERNEL_HEADER = ("Step", "Library", "Built-in (CPU ms)", "Library (CPU ms)", "Speed-up")


def add_irregularities(table: pd.DataFrame, columns: list[str], seed: int) -> pd.DataFrame:
    """Skew half of `columns`, round a fifth, delete 0.5% of their values, and add `age` and `sex`."""
    rng = np.random.default_rng([seed, 1])
    values = table[columns].to_numpy(copy=True)
    values[:, ::2] = np.exp(values[:, ::2])
    values[:, ::5] = values[:, ::5].round(1)
    values[rng.random(values.shape) < 0.005] = np.nan
    clinical = pd.DataFrame(
        {"age": rng.integers(40, 85, len(table)), "sex": rng.choice(["F", "M"], len(table))}
    )
    return pd.concat([table.drop(columns=columns), clinical, pd.DataFrame(values, columns=columns)], axis=1)


def write_study(
    name: str, directory: Path, scale: int = 1, seed: int = 0, *, irregular: bool = False
) -> tuple[pd.DataFrame, str, dict[str, object]]:
    """Write a configuration's table. Return it, its size as text, and the arguments of `train`."""
    recipe, _, classifier = name.partition("/")
    columns = get_recipe_columns(recipe)
    sizes = [scale * size for size in PAPER_SIZES[recipe]]
    table = make_synthetic_table(sizes, columns, effect=1.0, signal_count=6, shared_variance=0.5, seed=seed)
    table = add_irregularities(table, columns, seed) if irregular else table
    scores = ["fluid_score", "neutrophil_score"] if recipe == "ipmn-multimodal" else []
    for score_seed, score in enumerate(scores, 2 * seed):
        table[score] = (table["label"] == "high") + np.random.default_rng(score_seed).normal(size=len(table))
    table.to_csv(directory / "features.csv", index=False)
    arguments = {
        "features": directory / "features.csv",
        "label": "label",
        "recipe": recipe,
        "out": directory / name.replace("/", "-"),
        "classifier": classifier,
        "predictors": [*scores, *(("age", "sex") if irregular else ())],
        "stability": None
        if recipe.startswith("ipmn")
        else write_stability_directory(directory, table, columns),
    }
    return table, f"{len(table)} x {len(columns)}", {key: value for key, value in arguments.items() if value}


def read_clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def measure_configuration(name: str, sklearn_fold_count: int, directory: Path) -> tuple[object, ...]:
    table, size, arguments = write_study(name, directory)
    fold_times = []

    def record_fold(_completed_count: int, _total_count: int, task: str) -> None:
        if task == "Cross-validating":
            fold_times.append(read_clocks())

    start_time = read_clocks()
    result = pr.train(**arguments, progress=record_fold)
    total_seconds = (read_clocks() - start_time).tolist()
    wall_seconds, cpu_seconds = (fold_times[-1] - fold_times[0]).tolist()
    settings = result.metrics["settings"]
    case = table.iloc[0].to_dict()
    prediction_ms = 1000 * measure_best_seconds(lambda: pr.predict(case, model=result.model))
    row = (
        name,
        size,
        f"{settings['repeats']} x {settings['folds']}",
        *total_seconds,
        wall_seconds,
        prediction_ms,
    )
    if not sklearn_fold_count:
        return (*row, "", "", "")
    sklearn_seconds, losses = measure_sklearn_loop(
        CONFIGURATIONS[name], arguments, result, sklearn_fold_count
    )
    return (*row, sklearn_seconds / get_thread_count() / wall_seconds, sklearn_seconds / cpu_seconds, losses)


def measure_sklearn_loop(
    run_fold: Callable[..., np.ndarray], arguments: dict[str, object], result: Evaluation, fold_count: int
) -> tuple[float, str]:
    """Return the loop's CPU time, scaled to all folds, and the log loss of the recipe and of the loop."""
    settings = result.metrics["settings"]
    dataset = build_dataset(arguments["features"], predictors=settings["predictors"])
    all_splits = make_repeated_splits(dataset, settings["folds"], settings["repeats"], 0)
    splits = all_splits[: min(fold_count, settings["folds"])]
    stability = estimators.load_stability(arguments["stability"]) if "stability" in arguments else None
    fold_probabilities = []
    with limit_fit_threads():
        start_time = time.process_time()
        for train_rows, test_rows in splits:
            table = dataset.table
            if stability:
                table = table[
                    stability.select_stable_features(np.array(dataset.case_ids)[train_rows].tolist())
                ]
            preprocessor = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
            x = preprocessor.fit_transform(table.iloc[train_rows])
            fold_probabilities.append(
                run_fold(x, dataset.y[train_rows], preprocessor.transform(table.iloc[test_rows]))
            )
        seconds = (time.process_time() - start_time) * len(all_splits) / len(splits)
    rows = np.concatenate([test_rows for _, test_rows in splits])
    recipe_probabilities = np.transpose([result.predictions[f"p_{name}"] for name in dataset.classes])[rows]
    losses = [
        log_loss(dataset.y[rows], probabilities, labels=range(len(dataset.classes)))
        for probabilities in (recipe_probabilities, np.vstack(fold_probabilities))
    ]
    return seconds, "{:.2f} / {:.2f}".format(*losses)


def run_command(command: str, arguments: dict[str, object], **environment: str) -> tuple[float, float]:
    argv = [token for key, value in arguments.items() for token in (f"--{key}", *np.atleast_1d(value))]
    return run_process([sys.executable, "-m", "PancreasRadiomicsLib", command, *argv], **environment)


def measure_commands(name: str, directory: Path, scale: int) -> tuple[object, ...]:
    _, size, arguments = write_study(name, directory, scale, seed=1, irregular=True)
    first_seconds: float | str = ""
    if scale == 1:
        first_seconds, _ = run_command("train", arguments, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=directory))
    train_figures = run_command("train", arguments)
    model_path = arguments["out"] / "model.json"
    write_study(name, directory, scale, seed=2, irregular=True)
    validation_arguments = {key: arguments[key] for key in ("features", "label")}
    validation_arguments |= {"model": model_path, "out": arguments["out"] / "validation"}
    validate_figures = run_command("validate", validation_arguments)
    return name, size, first_seconds, *train_figures, model_path.stat().st_size / 1e6, *validate_figures


def measure_kernels() -> Iterator[tuple[object, ...]]:
    """Time each kernel on a training fold of the whole-pancreas paper's size."""
    columns = get_recipe_columns("whole-pancreas")
    table = make_synthetic_table((145, 68), columns, effect=1.0, signal_count=6, shared_variance=0.5)
    x = table[columns].to_numpy()
    y = (table["label"] == "high").to_numpy(int)
    subset = x[:, :60]
    alphas = [1 / c for c in sklearn_recipes.C_VALUES]
    jobs = {
        ("Ridge path", "LogisticRegressionCV"): (
            lambda: estimators.TunedLogisticRegression().fit(x, y),
            lambda: LogisticRegressionCV(alphas=alphas, scoring="neg_log_loss", max_iter=300).fit(x, y),
        ),
        ("20 lasso fits", "LogisticRegression"): (
            lambda: estimators.RandomizedLassoSelector(resample_count=20).fit(x, y),
            lambda: sklearn_recipes.count_lasso_selections(x, y, 20),
        ),
        ("Random forest", "RandomForestClassifier"): (
            lambda: grow_forest(subset, y, np.arange(len(y)), tree_count=50, seed=0),
            lambda: RandomForestClassifier(50).fit(subset, y),
        ),
        ("Gradient boosting", "XGBClassifier"): (
            lambda: boosting.compute_gradient_boosting_importance(subset, y, 50),
            lambda: sklearn_recipes.make_booster().fit(subset, y).feature_importances_,
        ),
        ("AdaBoost", "AdaBoostClassifier"): (
            lambda: boosting.compute_adaboost_importance(subset, y, 50),
            lambda: AdaBoostClassifier(n_estimators=50).fit(subset, y).feature_importances_,
        ),
        ("Extra trees", "ExtraTreesClassifier"): (
            lambda: compute_extra_trees_importance(subset, y, 50, 0),
            lambda: ExtraTreesClassifier(50).fit(subset, y).feature_importances_,
        ),
    }
    for titles, pair in jobs.items():
        with limit_fit_threads():
            built_in_seconds, library_seconds = measure_interleaved(pair, 2, cpu=True)
        yield *titles, 1000 * built_in_seconds, 1000 * library_seconds, library_seconds / built_in_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CONFIGURATION", help=", ".join(CONFIGURATIONS))
    parser.add_argument("--plain-folds", dest="sklearn_fold_count", type=int, default=1, metavar="N")
    parser.add_argument("--commands", action="store_true")
    parser.add_argument("--tenfold", action="store_true")
    parser.add_argument("--kernels", action="store_true")
    arguments = parser.parse_args()
    names = arguments.names or [name for name in CONFIGURATIONS if "/" not in name]
    compile_training_kernels()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        if arguments.kernels:
            print_table(KERNEL_HEADER, measure_kernels())
        elif arguments.commands or arguments.tenfold:
            scale = 10 if arguments.tenfold else 1
            print_table(COMMAND_HEADER, (measure_commands(name, directory, scale) for name in names))
        else:
            # The first report imports matplotlib.
            table = make_synthetic_table((10, 10), get_recipe_columns("logistic", 3), effect=3)
            pr.train(table, "label", out=directory / "warm-up", folds=2, repeats=1)
            print(
                f"{get_thread_count()} cores. The plain loop is scaled from {arguments.sklearn_fold_count} "
                "of the folds.\n"
            )
            print_table(
                HEADER,
                (measure_configuration(name, arguments.sklearn_fold_count, directory) for name in names),
            )


if __name__ == "__main__":
    main()
