"""Synthetic feature tables: correlated noise under real column names, with or without a planted signal."""

import numpy as np
import pandas as pd

from PancreasRadiomicsLib.cohort.feature_table import load_feature_table
from PancreasRadiomicsLib.modelling.recipes.ipmn_multimodal import MULTIMODAL_FEATURES
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.workflows.joined_table import JoinedTable
from PancreasRadiomicsLib.workflows.training.dataset_builder import build_training_dataset

#: The number of patients in each class of each paper, with the positive class last.
PAPER_SIZES = {
    "ipmn-risk": (76, 27),
    "ipmn-multimodal": (26, 7),
    "cyst-subtype": (76, 48, 40),
    "aip-vs-pdac": (51, 45),
    "whole-pancreas": (181, 85),
    "logistic": (181, 85),
}


#: The options of `train` that run the fewest fits.
QUICK_OPTIONS = {"folds": 3, "repeats": 1, "comparisons": "none"}
MATRIX_COLUMNS = [f"original_glcm_F{number}" for number in range(12)]


def get_recipe_columns(recipe, approximate_count=None):
    """Return the columns that a recipe learns from, thinned evenly to about `approximate_count`."""
    if recipe == "ipmn-multimodal":
        return list(MULTIMODAL_FEATURES)
    names = list(load_protocol("whole-pancreas" if recipe == "logistic" else recipe).columns)
    if recipe == "ipmn-risk":
        names = [name for name in names if name.split("_")[2] in ("rif", "rifdark", "lbp", "acm2")]
    return names[:: max(len(names) // approximate_count, 1)] if approximate_count else names


def get_signal_columns(columns, count=3):
    """Return the columns in which `make_synthetic_table` plants the signal."""
    return list(columns[:: len(columns) // count][:count])


def make_synthetic_table(
    sizes, columns, *, effect=0.0, signal_count=3, scan_count=1, shared_variance=0.0, seed=0
):
    """Make a table with `sizes` patients in each class, and `scan_count` nearly identical scans of each.

    A signal column is `effect` standard deviations higher in one class. Each column has the fraction
    `shared_variance` of its variance in common with a twentieth of the others.
    """
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    common = rng.normal(size=(len(y), 20))[:, rng.integers(20, size=len(columns))]
    values = np.sqrt(1 - shared_variance) * rng.normal(size=common.shape) + np.sqrt(shared_variance) * common
    for number, name in enumerate(get_signal_columns(columns, signal_count)):
        values[:, list(columns).index(name)] += effect * (y == 1 + number % (len(sizes) - 1))
    patients = np.arange(len(y)).repeat(scan_count)
    values = values[patients] + 0.01 * rng.normal(size=(len(patients), len(columns)))
    identifiers = {
        "case_id": [f"c{row:03d}" for row in range(len(patients))],
        "patient_id": [f"p{patient:03d}" for patient in patients],
        "label": np.array(["low", "high"] if len(sizes) == 2 else ["a", "b", "c"])[y[patients]],
    }
    return pd.concat([pd.DataFrame(identifiers), pd.DataFrame(values, columns=columns)], axis=1)


def make_matrix(seed=0, class_count=2, row_count=90, effect=2.0):
    """Return a table and classes. Column 0 marks class 1, column 1 the last class; the rest is noise."""
    y = np.arange(row_count) % class_count
    x = np.random.default_rng(seed).normal(size=(row_count, len(MATRIX_COLUMNS)))
    x[:, :2] += effect * (y[:, None] == [1, class_count - 1])
    return pd.DataFrame(x, columns=MATRIX_COLUMNS), y


def build_dataset(table, clinical=None, label="label", **options):
    """Build the dataset that `train` would learn from."""
    features = load_feature_table(table)
    return build_training_dataset(features, JoinedTable.join(features.table, clinical), label, **options)


def write_stability_directory(directory, table, columns, *, unstable=None, family="grow-shrink", seed=0):
    """Write stability data with three variants. `unstable` columns, by default every fourth, are noisy."""
    rng = np.random.default_rng(seed)
    noise_std = np.where(np.isin(columns, columns[3::4] if unstable is None else unstable), 3.0, 0.1)
    variants = []
    for number, name in enumerate(["unperturbed", "first", "second"]):
        values = table[columns] + bool(number) * noise_std * rng.normal(size=(len(table), len(columns)))
        variants.append(pd.concat([table[["case_id"]].assign(family=family, variant=name), values], axis=1))
    (directory / "stability").mkdir(exist_ok=True)
    values = pd.concat(variants).sort_values("case_id", kind="stable")
    values.to_csv(directory / "stability" / "values.csv", index=False)
    return directory / "stability"
