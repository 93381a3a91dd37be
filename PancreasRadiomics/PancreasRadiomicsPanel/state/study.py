"""A study's output directory, and the cohort operations that the buttons under Cohort chain into jobs."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from PancreasRadiomicsBackend.background_logic import BackgroundLogic
from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.steps import JobSteps
from PancreasRadiomicsLib.cohort.case_entry import SEGMENTATION_COLUMNS
from PancreasRadiomicsLib.cohort.growth_summary import GrowthSummary
from PancreasRadiomicsLib.cohort.review import ReviewSummary
from PancreasRadiomicsLib.cohort.summary import CohortSummary, DiscoverySummary
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.segments.selection import Roles, parse_segments
from PancreasRadiomicsLib.io.cases.options import CaseOptions, normalize_case_options
from PancreasRadiomicsLib.io.tables.table import IDENTIFIER_COLUMNS, Table, match_identifiers
from PancreasRadiomicsLib.modelling.evaluation.result import Evaluation
from PancreasRadiomicsLib.modelling.recipes.registry import Recipe
from PancreasRadiomicsLib.modelling.scoring.prediction import Predictions
from PancreasRadiomicsLib.modelling.serialization.model_file import Model
from PancreasRadiomicsLib.protocol.columns import parse_column
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.worker import operations

from .settings import StudySettings

#: The prediction for each case, and the notes on the tables.
type TableScores = tuple[Predictions, list[str]]

#: The stem of a case list that the panel generated, or of its copy with edited segmentations.
_GENERATED_LIST_PATTERN = re.compile(r"cases-\d+(-mended(-\d+)?)*")
_EDITED_SUFFIX_PATTERN = re.compile(r"(-mended(-\d+)?)+$")


class CohortSource(NamedTuple):
    """A cohort's case list, the directory that it was generated from, and its clinical table."""

    case_list_path: str
    image_directory: str
    table_path: str
    typed_id_column: str

    @property
    def id_column(self) -> str:
        """The clinical table's key. Only cases from a directory can be matched by an arbitrary column."""
        return self.typed_id_column.strip() if self.image_directory and self.table_path else ""


@dataclass(frozen=True)
class StudyRunner:
    """Starts the jobs of a study. Extraction and stability resume, so a job that needs them reruns them."""

    logic: BackgroundLogic
    settings: StudySettings

    @property
    def directory(self) -> Path:
        directory = Path(self.settings.output_directory).expanduser()
        if not directory.is_absolute():
            raise _make_missing_input_error("No output directory is set", "select one under 'Results in'")
        return directory

    @property
    def case_list_path(self) -> str:
        return _require_case_list(self.settings.case_list_path)

    @property
    def training_source(self) -> CohortSource:
        settings = self.settings
        return CohortSource(
            settings.case_list_path,
            settings.image_directory,
            settings.clinical_table_path,
            settings.id_column,
        )

    @property
    def external_source(self) -> CohortSource:
        settings = self.settings
        return CohortSource(
            settings.external_case_list_path,
            settings.external_image_directory,
            settings.external_table_path,
            settings.external_id_column,
        )

    @property
    def features_path(self) -> Path:
        return self.directory / "features.csv"

    @property
    def stability_directory(self) -> Path:
        return self.directory / "stability"

    @property
    def growth_directory(self) -> Path:
        return self.directory / "follow-up"

    @property
    def review_directory(self) -> Path:
        return self.directory / "review"

    @property
    def roles(self) -> Roles | None:
        segment_names = self.settings.segment_names
        return {role: parse_segments(text) for role, text in segment_names.items() if text.strip()} or None

    @property
    def case_options(self) -> CaseOptions:
        settings = self.settings
        options = {
            "label_convention": settings.label_convention or None,
            "mask_alignment": settings.cohort_mask_alignment or None,
            "same_study": settings.cohort_same_study,
        }
        return normalize_case_options(options)

    def find_latest_case_list(self) -> Path | None:
        """Return the case list that was last generated or edited in the output directory."""
        paths = [
            path for path in self.directory.glob("*.csv") if _GENERATED_LIST_PATTERN.fullmatch(path.stem)
        ]
        return max(paths, key=lambda path: path.stat().st_mtime_ns, default=None)

    def find_unused_path(self, stem: str, suffix: str = "") -> Path:
        paths = (self.directory / f"{stem}-{number}{suffix}" for number in count(1))
        return next(path for path in paths if not path.exists())

    def start_discovery(self, image_directory: Path, stem: str) -> Job[DiscoverySummary]:
        """Generate a new case list from a directory of scans."""
        return self.logic.startRequest(
            operations.MAKE_CASE_LIST(image_directory, self.find_unused_path(stem, ".csv"))
        )

    def start_reading(self, path: str | Path, table_kind: str, id_column: str = "") -> Job[Table]:
        key_columns = [id_column] if id_column else IDENTIFIER_COLUMNS
        return self.logic.startRequest(operations.READ_TABLE(path, table_kind, key_columns=key_columns))

    def start_review(self, protocol: Protocol, overwrite: bool) -> Job[ReviewSummary]:
        request = operations.REVIEW(
            self.case_list_path,
            self.review_directory,
            protocol,
            roles=self.roles,
            overwrite=overwrite,
            **self.case_options,
        )
        return self.logic.startRequest(request)

    def start_extraction(self, protocol: Protocol, overwrite: bool) -> Job[CohortSummary]:
        return self._start_extraction(self.case_list_path, protocol, self.features_path, overwrite)

    def start_stability(self, protocol: Protocol, overwrite: bool) -> Job[CohortSummary]:
        request = operations.STABILITY_COHORT(
            self.case_list_path,
            protocol,
            self.stability_directory,
            roles=self.roles,
            seed=self.settings.perturbation_seed,
            synthetic=self.settings.synthetic,
            overwrite=overwrite,
            **self.case_options,
        )
        return self.logic.startRequest(request)

    def start_growth(self, overwrite: bool) -> Job[GrowthSummary]:
        request = operations.MEASURE_GROWTH(
            self.case_list_path,
            self.growth_directory,
            roles=self.roles,
            overwrite=overwrite,
            **self.case_options,
        )
        return self.logic.startRequest(request)

    def start_training(self, protocol: Protocol, recipe: Recipe, overwrite: bool) -> Job[Evaluation]:
        """Train into a new directory, so that no earlier model is replaced."""
        _require_case_list(self.settings.case_list_path)
        _require_outcome(self.settings.outcome_column)
        return Job(self._train(protocol, recipe, self.find_unused_path("model"), overwrite))

    def start_validation(
        self, model: Model, protocol: Protocol, outcome_column: str, overwrite: bool
    ) -> Job[Evaluation]:
        _require_case_list(self.settings.external_case_list_path)
        _require_outcome(outcome_column)
        return Job(
            self._validate(model, protocol, outcome_column, self.find_unused_path("validation"), overwrite)
        )

    def start_scoring(
        self, model: Model, protocol: Protocol, output_path: Path, overwrite: bool
    ) -> Job[TableScores]:
        _require_case_list(self.settings.external_case_list_path)
        return Job(self._score(model, protocol, output_path, overwrite))

    def _start_extraction(
        self, case_list_path: str, protocol: Protocol, output_path: Path, overwrite: bool
    ) -> Job[CohortSummary]:
        request = operations.EXTRACT_COHORT(
            case_list_path, protocol, output_path, roles=self.roles, overwrite=overwrite, **self.case_options
        )
        return self.logic.startRequest(request)

    def _prepare_features(
        self, case_list_path: str, protocol: Protocol, output_path: Path, overwrite: bool
    ) -> JobSteps[Path]:
        """Return the path of a current feature table. The "case list" may be one itself."""
        if is_feature_table((yield from self.start_reading(case_list_path, "case list").await_result())):
            return Path(case_list_path)
        summary = yield from self._start_extraction(
            case_list_path, protocol, output_path, overwrite
        ).await_result()
        if summary.errors and len(summary.errors) == summary.cases:
            case_id, error = next(iter(summary.errors.items()))
            raise error.with_prefix(f"No case could be measured. {case_id}: ")
        return output_path

    def _prepare_external_features(self, model: Model, protocol: Protocol, overwrite: bool) -> JobSteps[Path]:
        case_list_path = self.settings.external_case_list_path
        output_path = self.directory / "external-features.csv"
        return self._prepare_features(case_list_path, model.protocol or protocol, output_path, overwrite)

    def _prepare_clinical_table(
        self, source: CohortSource, temp_directory: str
    ) -> JobSteps[str | Path | None]:
        """Return a table of clinical data under the cases' IDs. A copy may hold names, so it is temporary."""
        cases = yield from self.start_reading(source.case_list_path, "case list").await_result()
        if not source.table_path:
            return None if is_feature_table(cases) else source.case_list_path
        if not source.image_directory:
            return source.table_path
        table = yield from self.start_reading(
            source.table_path, "clinical table", source.id_column
        ).await_result()
        if not source.id_column and _has_matching_identifiers(table, cases):
            return source.table_path
        copy_path = Path(temp_directory, Path(source.table_path).stem + ".csv")
        request = operations.MAKE_CASE_LIST(
            source.image_directory, copy_path, clinical=source.table_path, key=source.id_column or None
        )
        yield from self.logic.startRequest(request).await_result()
        return copy_path

    def _train(
        self, protocol: Protocol, recipe: Recipe, output_directory: Path, overwrite: bool
    ) -> JobSteps[Evaluation]:
        settings = self.settings
        with TemporaryDirectory() as temp_directory:
            clinical = yield from self._prepare_clinical_table(self.training_source, temp_directory)
            features = yield from self._prepare_features(
                self.case_list_path, protocol, self.features_path, overwrite
            )
            uses_stability = settings.use_stability and self.stability_directory.is_dir()
            if uses_stability and features == self.features_path:
                yield from self.start_stability(protocol, overwrite).await_result()
            request = operations.TRAIN(
                features,
                settings.outcome_column,
                recipe.name,
                output_directory,
                clinical=clinical,
                stability=self.stability_directory if uses_stability else None,
                **_get_training_options(settings, recipe),
            )
            return (yield from self.logic.startRequest(request).await_result())

    def _validate(
        self, model: Model, protocol: Protocol, outcome_column: str, output_directory: Path, overwrite: bool
    ) -> JobSteps[Evaluation]:
        settings = self.settings
        with TemporaryDirectory() as temp_directory:
            clinical = yield from self._prepare_clinical_table(self.external_source, temp_directory)
            features = yield from self._prepare_external_features(model, protocol, overwrite)
            request = operations.VALIDATE(
                features,
                outcome_column,
                model,
                output_directory,
                clinical=clinical,
                positive=settings.external_positive_classes or None,
                patient=settings.external_patient_column or None,
                recalibrate=settings.recalibrate,
                allow=settings.cohort_allowed_warnings,
            )
            return (yield from self.logic.startRequest(request).await_result())

    def _score(
        self, model: Model, protocol: Protocol, output_path: Path, overwrite: bool
    ) -> JobSteps[TableScores]:
        with TemporaryDirectory() as temp_directory:
            clinical = yield from self._prepare_clinical_table(self.external_source, temp_directory)
            features = yield from self._prepare_external_features(model, protocol, overwrite)
            allow = self.settings.cohort_allowed_warnings
            request = operations.PREDICT_TABLE(
                features, model, clinical=clinical, out=output_path, allow=allow
            )
            return (yield from self.logic.startRequest(request).await_result())


def is_feature_table(table: Table) -> bool:
    """Return whether `table` has features instead of the paths of files to measure."""
    return not any(map(table.find_column, SEGMENTATION_COLUMNS)) and any(map(parse_column, table.columns))


def suggest_results_directory(cases_path: Path, current_directory: str) -> Path:
    """Suggest an output directory that holds no results of other cases and none of the user's tables."""
    is_in_results = (
        cases_path.parent.name.endswith("-results") or cases_path.with_name("features.resume").is_dir()
    )
    if cases_path.is_file() and _GENERATED_LIST_PATTERN.fullmatch(cases_path.stem) and is_in_results:
        return cases_path.parent
    is_user_choice = current_directory and not current_directory.endswith("-results")
    if is_user_choice and not any(Path(current_directory).glob("*.csv")):
        return Path(current_directory)
    name = cases_path.name if cases_path.is_dir() else _EDITED_SUFFIX_PATTERN.sub("", cases_path.stem)
    return cases_path.with_name(f"{name}-results")


def _get_training_options(settings: StudySettings, recipe: Recipe) -> dict[str, Any]:
    """Return the keyword arguments of `train` whose controls are set."""
    options = {
        "positive": settings.positive_classes,
        "predictors": settings.predictors,
        "patient": settings.patient_column,
        "site": settings.site_column,
        "combat": settings.combat,
        "selector": settings.selector,
        "classifier": settings.classifier,
        "folds": settings.fold_count,
        "repeats": settings.repeat_count,
        "seed": settings.training_seed,
        "comparisons": settings.comparisons,
        "interval": settings.interval_method,
        "holdout": settings.holdout_column,
        "holdout_values": settings.holdout_column and settings.holdout_values,
        "holdout_from": settings.holdout_column and settings.holdout_from.strip(),
        "readers": settings.reader_columns,
        "allow": settings.cohort_allowed_warnings,
        "licence": settings.licence,
        "synthetic": settings.synthetic,
        **{name: getattr(settings, name) for name in recipe.score_options},
    }
    return {name: value for name, value in options.items() if value}


def _has_matching_identifiers(clinical_table: Table, cases: Table) -> bool:
    key_column = clinical_table.key_column
    if not cases.find_column(key_column):
        return False
    case_keys = [key for key in cases.get_text(key_column) if key]
    return any(match_identifiers(case_keys, clinical_table.get_text(key_column)))


def _require_case_list(path: str) -> str:
    if not path:
        raise _make_missing_input_error("No cases are selected", "select a directory of scans or a case list")
    return path


def _require_outcome(column: str) -> None:
    if not column:
        raise _make_missing_input_error(
            "No outcome is selected", "select the clinical table, then its outcome column"
        )


def _make_missing_input_error(description: str, remedy: str) -> InputError:
    return InputError(description, code="missing_input", remedy=remedy)
