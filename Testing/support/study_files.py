"""A small labelled cohort on disk, for tests of `train` and `validate`."""

import numpy as np
import pandas as pd

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.feature_writer import write_feature_table
from PancreasRadiomicsLib.cohort.provenance import CaseRow
from PancreasRadiomicsLib.commands.main import main
from support.feature_tables import make_synthetic_table

PROTOCOL_SETTINGS = {
    "name": "small",
    "required_roles": ["lesion"],
    "preprocessing": {"spacing_mm": [1, 1, 2]},
    "features": [
        {
            "regions": ["lesion"],
            "classes": {"shape": ["VoxelVolume", "Sphericity"], "firstorder": ["Mean", "Skewness"]},
        }
    ],
    "perturbations": [{"type": "grow-shrink", "pixels": 1}],
}
PROTOCOL = pr.Protocol.from_dict(PROTOCOL_SETTINGS)
COLUMNS = list(PROTOCOL.columns)
SIGNAL_COLUMN = "lesion_original_shape_VoxelVolume"
#: A site name that would be a formula in a spreadsheet, markup in a page and mathematics in a figure.
MARKUP_SITE = "=<b>$\\x$"


def write_study(directory, seed, protocol=PROTOCOL, sizes=(36, 24)):
    """Write features.csv and clinical.csv, and return them as keyword arguments.

    Volumes of about 3 mL are low and those of about 6 mL are high. The north sends mostly high cases.
    """
    table = make_synthetic_table(sizes, COLUMNS, seed=seed)
    rng = np.random.default_rng(seed)
    count = len(table)
    is_high = table["label"] == "high"
    table[SIGNAL_COLUMN] = 3000 + 3000 * is_high + 1000 * table[SIGNAL_COLUMN]
    table["lesion_original_firstorder_Mean"] *= 100
    rows = [
        CaseRow(
            row["case_id"],
            pr.Features(
                {name: row[name] for name in COLUMNS},
                protocol,
                acquisition={"acq_kvp": 100.0 + 20 * (index % 2)},
            ),
        )
        for index, row in table.iterrows()
    ]
    write_feature_table(directory / "features.csv", protocol, lambda: rows)
    clinical = table[["case_id", "label"]].assign(
        site=np.where(rng.random(count) < 0.15 + 0.7 * is_high, "north", MARKUP_SITE),
        age=rng.integers(40, 80, count),
        sex=np.resize(["F", "M"], count),
        reader=np.where(rng.random(count) < 0.5, table["label"], "low"),
        name="Secret Name",
    )
    clinical.to_csv(directory / "clinical.csv", index=False)
    return get_study_paths(directory)


def get_study_paths(directory):
    return {"features": directory / "features.csv", "clinical": directory / "clinical.csv"}


def read_study(directory):
    """Return the features and the clinical data as one DataFrame."""
    return pd.read_csv(directory / "features.csv").merge(pd.read_csv(directory / "clinical.csv"))


def run_command(command, *argv, **options):
    """Run a command in this process, with each keyword as a flag, and return its exit status."""
    flags = [
        text
        for name, value in options.items()
        for text in (f"--{name.replace('_', '-')}", *np.atleast_1d(value))
    ]
    return main([command, *map(str, (*argv, *flags))])


def read_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
