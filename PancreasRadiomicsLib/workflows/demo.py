"""A whole study on synthetic phantoms: masks, features, stability, a model and one new case's score."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..cohort.process_pool import share_process_pools
from ..errors import InputError, Parameter
from ..files import PathLike, write_text
from ..io.tables.table import write_csv
from .synthetic_data import is_high_risk, is_marked_synthetic, mark_synthetic, write_phantoms_in_background

PROTOCOL = "ipmn-risk"
RECIPE = "logistic"
SELECTOR = "elastic-net"
CASE_COUNT = 40
#: The seed of the high-risk phantom that the model scores.
_NEW_CASE_SEED = CASE_COUNT + 2


def run_demo(out: PathLike, log: Callable[[str], None]) -> Path:
    """Run the study in the directory `out`, passing progress messages to `log`. Return the report's path."""
    directory = Path(out)
    if directory.is_dir() and any(directory.iterdir()) and not is_marked_synthetic(directory):
        raise InputError(
            f"{directory} contains other files, which the demo could overwrite",
            code="output_exists",
            remedy=("choose a new directory with ", Parameter("out")),
            parameter="out",
            value=directory,
        )
    mark_synthetic(directory)
    cases_path = directory / "cases.csv"
    features_path = directory / "features.csv"
    stability_directory = directory / "stability"

    log(f"1/5 Generating {CASE_COUNT} synthetic CT phantoms, each with a low-risk or high-risk cyst")
    seeds = [*range(1, CASE_COUNT + 1), _NEW_CASE_SEED]
    case_directories = {seed: directory / "phantoms" / f"phantom-{seed:02}" for seed in seeds}
    with write_phantoms_in_background(case_directories) as phantom_paths:
        # These imports take about as long as the phantoms.
        from .extraction.extract_cohort import extract_cohort
        from .stability_cohort import stability_cohort
        from .training.train import train

        *rows, new_row = (
            _make_case_row(directory, seed, paths) for seed, paths in zip(seeds, phantom_paths, strict=True)
        )
    header = ["case_id", "image", "segmentation", "risk", "age"]
    write_csv(cases_path, header, rows)
    write_csv(directory / "three-cases.csv", header, rows[:3])  # For quick trials and the API examples.
    log(f"    Wrote {cases_path}.")

    with share_process_pools():
        log(f"2/5 extract: measuring them by the protocol {PROTOCOL}")
        log(f"    {extract_cohort(cases_path, PROTOCOL, features_path)}")
        log("3/5 stability: perturbing the contours to find the stable features")
        log(f"    {stability_cohort(cases_path, PROTOCOL, stability_directory, synthetic=True)}")

    log(f"4/5 train: cross-validating the recipe {RECIPE} on the stable features and age")
    result = train(
        features_path,
        "risk",
        RECIPE,
        directory / "model",
        positive="high",
        clinical=cases_path,
        predictors=["age"],
        stability=stability_directory,
        selector=SELECTOR,
        repeats=3,
    )
    log(f"    On phantoms: {result.headline}")

    log("5/5 predict: scoring a new high-risk phantom")
    log(f"    {_report_new_case(directory, new_row)}. See {directory / 'case.html'}.")
    return directory / "model" / "report.html"


def _make_case_row(directory: Path, seed: int, paths: dict[str, Path]) -> list[str]:
    files = [paths[name].relative_to(directory).as_posix() for name in ("venous", "segmentation")]
    age = np.random.default_rng([seed, 2]).normal(61 + 8 * is_high_risk(seed), 9)
    return [paths["venous"].parent.name, *files, "high" if is_high_risk(seed) else "low", f"{age:.0f}"]


def _report_new_case(directory: Path, row: list[str]) -> str:
    """Score the case in `row` under perturbation, write its report, and return the result in one line."""
    from ..modelling.scoring.prediction import Prediction
    from ..modelling.serialization.model_file import load_model
    from .prediction.case_report import build_case_report, load_report_case
    from .prediction.predict import predict

    case_id, image, segmentation, _, age = row
    model = load_model(directory / "model")
    image_path = directory / image
    segmentation_path = directory / segmentation
    prediction = predict(image_path, segmentation_path, model, clinical={"age": age}, perturb=True)
    assert isinstance(prediction, Prediction)
    case, protocol = load_report_case(
        {"image": image_path, "segmentation": segmentation_path}, model.protocol
    )
    write_text(directory / "case.html", build_case_report(case, protocol, prediction, model, title=case_id))
    return prediction.headline
