"""Format the `Parameter` references in the library's messages as the panel's controls."""

from collections.abc import Callable

from PancreasRadiomicsLib.errors import InputError, Parameter, ParameterFormatter

from .titles import MASK_ALIGNMENT_ITEMS, PHASE_TITLES, ROLE_TITLES

type ErrorFormatter = Callable[[Exception], str]

_ALIGNMENT_TITLES: dict[object, str] = {value: title for value, title, _ in MASK_ALIGNMENT_ITEMS}
#: The control of each keyword of the Python API, for the case in the scene.
_CASE_CONTROLS = {
    "image": "'CT' under Case",
    "segmentation": "'Segmentation' under Case",
    "protocol": "'Protocol' under Case",
    "model": "'Model' under Case",
    "roles": "a segment under Segments",
    "clinical": "the fields under Findings",
    "second_reader": "'Second reader' under Stability",
    "allow": "'Score anyway'",
    "same_study": "'Phases belong to one examination'",
    "mask_alignment": "'Mask position' under Case",
    "matches": "'Correct a match' under Follow-up",
}
#: The control of each keyword, for a cohort and its models.
_COHORT_CONTROLS = {
    "cases": "'Cases'",
    "features": "'Cases'",
    "image": "the column 'image' of the case list",
    "segmentation": "the column 'segmentation' of the case list",
    "series": "the column 'series' of the case list",
    "roles": "a name under 'Segment names or labels'",
    "label_convention": "'Label convention' under 'Segment names or labels'",
    "mask_alignment": "'Mask position' under 'Reading and checks'",
    "same_study": "'Phases belong to one examination' under 'Reading and checks'",
    "protocol": "'Protocol' under Case",
    "model": "'Model' under Case",
    "out": "'Results in'",
    "clinical": "'Clinical table'",
    "key": "'ID column'",
    "label": "'Outcome'",
    "positive": "'Positive classes'",
    "predictors": "'Predictors'",
    "recipe": "'Recipe'",
    "patient": "'Patient column'",
    "site": "'Site' under Advanced",
    "selector": "'Selector' under Advanced",
    "classifier": "'Classifier' under Advanced",
    "folds": "'Folds' under Advanced",
    "repeats": "'Repeats' under Advanced",
    "holdout": "'Hold-out column' under Advanced",
    "holdout_values": "'Held-out values' under Advanced",
    "holdout_from": "'Held out from' under Advanced",
    "readers": "'Radiologists' calls' under Advanced",
    "combat": "'Harmonise sites' under Advanced",
    "stability": "'Use stability results' under Advanced",
    "recalibrate": "'Recalibrate'",
    "allow": "'Ignored checks' under 'Reading and checks'",
    "fluid_score": "'Cyst-fluid score'",
    "neutrophil_score": "'Neutrophil score'",
}


def format_case_parameter(parameter: Parameter) -> str:
    """Name the control that sets `parameter` for the case in the scene."""
    if parameter.name == "roles" and parameter.key in ROLE_TITLES:
        control = f"'{ROLE_TITLES[parameter.key]}' under Segments"
        return f"'Not visible' for {control}" if parameter.value is None else control
    if parameter.name == "image" and parameter.key in PHASE_TITLES:
        return f"'{PHASE_TITLES[parameter.key]} CT' under Case"
    if parameter.name == "mask_alignment" and parameter.value in _ALIGNMENT_TITLES:
        return f"'{_ALIGNMENT_TITLES[parameter.value]}' for {_CASE_CONTROLS[parameter.name]}"
    return _CASE_CONTROLS.get(parameter.name) or _format_other_parameter(parameter)


def format_cohort_parameter(parameter: Parameter) -> str:
    """Name the control that sets `parameter` for a cohort, with the suggested value if there is one."""
    if parameter.name == "roles" and parameter.key in ROLE_TITLES:
        control = f"'{ROLE_TITLES[parameter.key]}' under 'Segment names or labels'"
    elif parameter.name in _COHORT_CONTROLS:
        control = _COHORT_CONTROLS[parameter.name]
    else:
        return _format_other_parameter(parameter)
    if parameter.value is ... or parameter.value is True or parameter.name == "allow":
        return control
    return f"{'none' if parameter.value is None else parameter.value} for {control}"


def format_case_error(error: Exception) -> str:
    """Format an error about the case in the scene."""
    return _format_error(error, format_case_parameter)


def format_cohort_error(error: Exception) -> str:
    """Format an error about a cohort, its tables or its models."""
    return _format_error(error, format_cohort_parameter)


def format_clinical_table_error(error: Exception) -> str:
    """Format an error from reading a clinical table, whose key column the panel lets the user name."""
    if isinstance(error, InputError) and error.code == "missing_header":
        remedy = (
            "head the cases' column 'Case ID' or, for a directory of scans, "
            "type its heading under 'ID column'"
        )
        error = InputError(error.description, code=error.code, remedy=remedy)
    return format_cohort_error(error)


def _format_error(error: Exception, formatter: ParameterFormatter) -> str:
    if not isinstance(error, InputError):
        return str(error)
    if error.code == "packages_missing":
        return "The required packages are not installed: press Install in the Pancreas Radiomics module."
    return error.format(formatter)


def _format_other_parameter(parameter: Parameter) -> str:
    return f"the option '{parameter.name}' (in the Python console)"
