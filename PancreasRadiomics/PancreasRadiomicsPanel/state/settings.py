"""The values of the panel's controls, and the keys under which a scene stores them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

from PancreasRadiomicsLib.protocol.schema import Between, parse_dataclass, to_json_data

#: In place of a protocol or model name: the default for the segments, until the user selects one.
AUTOMATIC = "(automatic)"

Count = Annotated[int, Between(0, 2**31 - 1)]


@dataclass(frozen=True)
class CaseSettings:
    """The settings of one examination. They never carry over to another."""

    #: The segment IDs of each role that the user assigned. No IDs means "not segmented".
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    not_visible_roles: tuple[str, ...] = ()
    #: The ID and name of each segment that took its role from the name of its single-label file.
    file_name_roles: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: Findings and typed measurements, as entered, by input name.
    clinical_values: dict[str, str] = field(default_factory=dict)
    case_id: str = ""
    #: The `case_id` in the cohort's case list, if the case was loaded from it.
    listed_case_id: str = ""
    #: Whether Extract was pressed, after which the results are recomputed on every change.
    extracted: bool = False
    rif_overlay: str = ""
    #: The codes of the quality warnings despite which the user requested a score.
    allowed_warnings: tuple[str, ...] = ()
    #: The lesion that the features describe, or "" for the protocol's default.
    lesion_id: str = ""
    same_study: bool = False
    mask_alignment: str = ""
    #: The date in ISO format, if the examination is a visit of the follow-up.
    scan_date: str = ""
    #: The user's corrections of the follow-up: the tracked lesion ID of each lesion number in this visit.
    lesion_matches: dict[str, int] = field(default_factory=dict)


#: The fields that belong to the segmentation, and so remain when only a CT is replaced.
ROLE_FIELDS = ("roles", "not_visible_roles", "file_name_roles")


@dataclass(frozen=True)
class StudySettings:
    """The cohort, its models and their options. They do not depend on the scene, and outlive it."""

    protocol: str = AUTOMATIC
    #: An edited or opened protocol. It is in use when `protocol` is "".
    custom_protocol_json: str = ""
    #: The name of a bundled model, the path of a model file, or "" for none.
    model: str = AUTOMATIC
    model_paths: tuple[str, ...] = ()
    perturbation_seed: Count = 0
    #: Whether each collapsible section is collapsed, by its object name.
    collapsed: dict[str, bool] = field(default_factory=dict)

    case_list_path: str = ""
    #: The directory from which the case list was generated, if it was.
    image_directory: str = ""
    output_directory: str = ""
    segment_names: dict[str, str] = field(default_factory=dict)
    label_convention: str = ""
    cohort_mask_alignment: str = ""
    cohort_same_study: bool = False
    synthetic: bool = False
    #: The protocol name of the last run over the case list, and the list's modification time then.
    last_run_protocol: str = ""
    last_run_list_version: str = ""
    #: The error message of each case that failed in the last run.
    failed_cases: dict[str, str] = field(default_factory=dict)
    #: The warnings of each case that has undefined features or quality warnings.
    case_warnings: dict[str, str] = field(default_factory=dict)

    clinical_table_path: str = ""
    id_column: str = ""
    outcome_column: str = ""
    positive_classes: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    recipe: str = ""
    patient_column: str = ""
    site_column: str = ""
    combat: bool = False
    fluid_score: str = ""
    neutrophil_score: str = ""
    selector: str = ""
    classifier: str = ""
    fold_count: Count = 0
    repeat_count: Count = 0
    training_seed: Count = 0
    comparisons: str = ""
    interval_method: str = ""
    holdout_column: str = ""
    holdout_values: tuple[str, ...] = ()
    holdout_from: str = ""
    reader_columns: tuple[str, ...] = ()
    cohort_allowed_warnings: tuple[str, ...] = ()
    licence: str = ""
    use_stability: bool = True
    training_report_path: str = ""

    external_case_list_path: str = ""
    external_image_directory: str = ""
    external_table_path: str = ""
    external_id_column: str = ""
    external_outcome_column: str = ""
    external_positive_classes: tuple[str, ...] = ()
    external_patient_column: str = ""
    recalibrate: bool = False
    validation_report_path: str = ""


@dataclass(frozen=True)
class PanelSettings(CaseSettings, StudySettings):
    """All settings. The selected CTs and segmentations are node references, since Slicer renumbers IDs."""

    search_text: str = ""


#: The key of each field in the scene's "Settings" parameter. Changing a key changes the stored format.
STORED_KEYS = {
    "roles": "roles",
    "not_visible_roles": "not_visible",
    "file_name_roles": "file_name_roles",
    "clinical_values": "clinical",
    "case_id": "case_id",
    "listed_case_id": "loaded_case",
    "extracted": "extracted",
    "rif_overlay": "overlay",
    "allowed_warnings": "allowed_warnings",
    "lesion_id": "lesion_id",
    "same_study": "same_study",
    "mask_alignment": "mask_alignment",
    "scan_date": "scan_date",
    "lesion_matches": "lesion_matches",
    "protocol": "protocol",
    "custom_protocol_json": "own_protocol",
    "model": "model",
    "model_paths": "model_files",
    "perturbation_seed": "seed",
    "collapsed": "collapsed",
    "case_list_path": "cases",
    "image_directory": "scans",
    "output_directory": "study_folder",
    "segment_names": "segment_names",
    "label_convention": "label_convention",
    "cohort_mask_alignment": "cohort_mask_alignment",
    "cohort_same_study": "cohort_same_study",
    "synthetic": "synthetic",
    "last_run_protocol": "measured_with",
    "last_run_list_version": "measured_list",
    "failed_cases": "failed_cases",
    "case_warnings": "case_warnings",
    "clinical_table_path": "clinical_table",
    "id_column": "id_column",
    "outcome_column": "outcome",
    "positive_classes": "positive",
    "predictors": "predictors",
    "recipe": "recipe",
    "patient_column": "patient_column",
    "site_column": "site",
    "combat": "combat",
    "fluid_score": "fluid_score",
    "neutrophil_score": "neutrophil_score",
    "selector": "selector",
    "classifier": "classifier",
    "fold_count": "folds",
    "repeat_count": "repeats",
    "training_seed": "training_seed",
    "comparisons": "comparisons",
    "interval_method": "interval",
    "holdout_column": "holdout_column",
    "holdout_values": "holdout_values",
    "holdout_from": "holdout_from",
    "reader_columns": "reader_columns",
    "cohort_allowed_warnings": "cohort_allowed_warnings",
    "licence": "licence",
    "use_stability": "use_stability",
    "training_report_path": "training_report",
    "external_case_list_path": "external_cases",
    "external_image_directory": "external_scans",
    "external_table_path": "external_table",
    "external_id_column": "external_id_column",
    "external_outcome_column": "external_outcome",
    "external_positive_classes": "external_positive",
    "external_patient_column": "external_patient_column",
    "recalibrate": "recalibrate",
    "validation_report_path": "validation_report",
    "search_text": "search",
}
_FIELD_NAMES = {key: name for name, key in STORED_KEYS.items()}
#: Format version 1 stored one class or "" under these keys, where version 2 stores a list.
_VERSION_1_SCALAR_KEYS = ("positive", "external_positive")


def get_field_values(settings: CaseSettings | StudySettings, settings_type: type) -> dict[str, Any]:
    """Return the values in `settings` of the fields that `settings_type` declares."""
    return {declared.name: getattr(settings, declared.name) for declared in fields(settings_type)}


def serialize_settings(settings: PanelSettings) -> dict[str, object]:
    """Convert `settings` to JSON data under the stored keys."""
    return {STORED_KEYS[name]: value for name, value in to_json_data(settings).items()}


def deserialize_settings(data: object) -> PanelSettings:
    """Invert `serialize_settings`, for any format version. Raise ValueError if `data` is invalid."""
    if not isinstance(data, Mapping) or not data.keys() <= _FIELD_NAMES.keys():
        raise ValueError("The stored settings are not a mapping of known keys")
    values: dict[str, object] = {
        _FIELD_NAMES[key]: [] if key in _VERSION_1_SCALAR_KEYS and value == "" else value
        for key, value in data.items()
    }
    return parse_dataclass(PanelSettings, values)
