"""Pancreas CT radiomics: features, their stability, and classifiers. For research use only.

Public names are imported on first use, so that importing the package stays cheap inside Slicer.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .version import __version__ as __version__

#: The module that defines each public name. The API reference is generated from this table.
_PUBLIC_MODULES = {
    "extract": "workflows.extraction.extract",
    "extract_cohort": "workflows.extraction.extract_cohort",
    "feature_maps": "workflows.feature_maps",
    "feature_maps_cohort": "workflows.feature_maps_cohort",
    "stability": "workflows.stability",
    "stability_cohort": "workflows.stability_cohort",
    "train": "workflows.training.train",
    "validate": "workflows.training.validate",
    "predict": "workflows.prediction.predict",
    "segment_cyst": "workflows.segment",
    "trace_duct": "workflows.segment",
    "compare_guidelines": "workflows.prediction.guidelines",
    "extract_lesions": "workflows.extraction.extract",
    "extract_segments": "workflows.extraction.extract",
    "read_features": "cohort.feature_table",
    "save_model": "modelling.serialization.model_file",
    "report_case": "workflows.prediction.case_report",
    "review": "workflows.review",
    "measure_growth": "workflows.follow_up",
    "icc": "perturbation.agreement",
    "ccc": "perturbation.agreement",
    "load_protocol": "protocol.loading",
    "load_model": "modelling.serialization.model_file",
    "Features": "results",
    "Protocol": "protocol.settings",
    "TracedDuct": "workflows.segment",
    "RadiomicsFeatureExtractor": "compat.featureextractor",
    "InputError": "errors",
}
__all__ = list(_PUBLIC_MODULES)

if TYPE_CHECKING:  # The same names, for editors and type checkers.
    from .cohort.feature_table import read_features as read_features
    from .compat.featureextractor import RadiomicsFeatureExtractor as RadiomicsFeatureExtractor
    from .errors import InputError as InputError
    from .modelling.serialization.model_file import load_model as load_model
    from .modelling.serialization.model_file import save_model as save_model
    from .perturbation.agreement import ccc as ccc
    from .perturbation.agreement import icc as icc
    from .protocol.loading import load_protocol as load_protocol
    from .protocol.settings import Protocol as Protocol
    from .results import Features as Features
    from .workflows.extraction.extract import extract as extract
    from .workflows.extraction.extract import extract_lesions as extract_lesions
    from .workflows.extraction.extract import extract_segments as extract_segments
    from .workflows.extraction.extract_cohort import extract_cohort as extract_cohort
    from .workflows.feature_maps import feature_maps as feature_maps
    from .workflows.feature_maps_cohort import feature_maps_cohort as feature_maps_cohort
    from .workflows.follow_up import measure_growth as measure_growth
    from .workflows.prediction.case_report import report_case as report_case
    from .workflows.prediction.guidelines import compare_guidelines as compare_guidelines
    from .workflows.prediction.predict import predict as predict
    from .workflows.review import review as review
    from .workflows.segment import TracedDuct as TracedDuct
    from .workflows.segment import segment_cyst as segment_cyst
    from .workflows.segment import trace_duct as trace_duct
    from .workflows.stability import stability as stability
    from .workflows.stability_cohort import stability_cohort as stability_cohort
    from .workflows.training.train import train as train
    from .workflows.training.validate import validate as validate


def __getattr__(name: str) -> object:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_PUBLIC_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
