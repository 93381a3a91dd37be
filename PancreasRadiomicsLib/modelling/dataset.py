"""The labelled cases on which a model is trained or tested."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import InputError, Parameter
from ..protocol.settings import Protocol
from .folds import assign_patient_classes, get_patient_indices, renumber
from .scoring.predictors import Array

if TYPE_CHECKING:
    from ..perturbation.agreement import RepeatedMeasurements

MIN_PATIENTS_PER_CLASS = 5


@dataclass(frozen=True, eq=False)
class Dataset:
    """A cohort, ready for modelling.

    Attributes
    ----------
    table
        The features, the clinical predictors and the site, indexed by `folds.INDEX_NAMES`.
    y
        Each row's index into `classes`. Of two classes, the second is positive.
    class_values
        For each class, the values of the label column that it comprises.
    acquisition
        The `acq_*` columns of the same rows. They are described, and are never predictors.
    reader_calls
        For each radiologist's column, the class index of each row's call, or -1 where there is none.
    exclusions
        For each reason, the number of the table's rows that were excluded.
    notes
        What was excluded or assumed in building the dataset.
    """

    table: pd.DataFrame
    y: Array
    classes: tuple[str, ...]
    label: str
    features: tuple[str, ...]
    clinical: tuple[str, ...] = ()
    site: str | None = None
    protocol: Protocol | None = None
    protocol_label: str = ""
    stability: "RepeatedMeasurements | None" = None
    class_values: Mapping[str, list[str]] = field(default_factory=dict)
    acquisition: pd.DataFrame | None = None
    reader_calls: Mapping[str, Array] = field(default_factory=dict)
    exclusions: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def patients(self) -> Array:
        """Each row's patient, numbered from 0."""
        return get_patient_indices(self.table, len(self.table))

    @property
    def case_ids(self) -> list[str]:
        return self.table.index.get_level_values("case_id").tolist()

    @property
    def site_rows(self) -> dict[str, Array]:
        """The rows of each site, in alphabetical order of the sites."""
        if not self.site:
            return {}
        sites = self.table[self.site]
        return {site: np.flatnonzero(sites == site) for site in sorted(sites.dropna().unique())}

    def select_rows(self, rows: Array) -> "Dataset":
        """Return the dataset of `rows` alone."""
        return replace(
            self,
            table=self.table.iloc[rows],
            y=self.y[rows],
            acquisition=None if self.acquisition is None else self.acquisition.iloc[rows],
            reader_calls={name: calls[rows] for name, calls in self.reader_calls.items()},
        )

    def count_patients_by_class(self, rows: Array | slice = slice(None)) -> Array:
        """Count each class's patients among `rows`."""
        patients = renumber(self.patients[rows])
        patient_classes = assign_patient_classes(self.y[rows], patients) if len(patients) else patients
        return np.bincount(patient_classes, minlength=len(self.classes))

    def check_size(self, fold_count: int) -> None:
        """Raise `InputError` unless every class is large enough, and has a patient for every fold."""
        counts = self.count_patients_by_class()
        min_count = int(counts.min())
        required_count = max(fold_count, MIN_PATIENTS_PER_CLASS)
        if min_count >= required_count:
            return
        can_use_fewer_folds = min_count >= MIN_PATIENTS_PER_CLASS
        raise InputError(
            f"Too few patients for {fold_count} folds: class '{self.classes[counts.argmin()]}' has "
            f"{min_count}, and needs at least {required_count}",
            code="too_few_patients",
            remedy=("add patients, or use ", Parameter("folds", min_count))
            if can_use_fewer_folds
            else "add patients, or merge or remove that class",
            parameter="folds" if can_use_fewer_folds else "label",
            value=min_count,
        )
