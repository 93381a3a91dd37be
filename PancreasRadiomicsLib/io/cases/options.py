"""The user's statements about a case's inputs, which every function that loads a case accepts."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Literal, TypedDict, cast, get_args

from ...errors import InputError, make_unknown_name_error
from ...images.segments.conventions import get_label_convention

type MaskAlignment = Literal["position", "index"]
MASK_ALIGNMENTS: tuple[str, ...] = get_args(MaskAlignment.__value__)


class CaseOptions(TypedDict, total=False):
    """Keyword arguments that say how to interpret a case's inputs. None is the same as leaving one out.

    Attributes
    ----------
    label_convention
        The data set whose label values the segmentation follows: "panorama", "msd" or "pants".
    label
        The label to measure, as in PyRadiomics. It takes the protocol's main role.
    label_channel
        The layer of a layered segmentation to read, as in PyRadiomics.
    mask_alignment
        How to map a mask that has the CT's size but another origin or spacing: by its "position" in the
        patient, or by array "index". Without it, such a mask is rejected.
    same_study
        True declares that phases from different DICOM studies belong to one examination.
    spacing_mm
        The voxel spacing of inputs that are NumPy arrays, in the order of their axes: (z, y, x).
    """

    label_convention: str | None
    label: int | None
    label_channel: int | None
    mask_alignment: MaskAlignment | None
    same_study: bool | None
    spacing_mm: Sequence[float] | None


def normalize_case_options(options: Mapping[str, object]) -> CaseOptions:
    """Validate `options`, and return them without the entries that state nothing."""
    normalized: dict[str, object] = {}
    for name, value in options.items():
        if name not in CaseOptions.__annotations__:
            raise TypeError(f"Got an unexpected keyword argument {name!r}")
        if value is None or value is False:
            continue
        if name == "label_convention":
            get_label_convention(str(value))
        elif name == "mask_alignment" and value not in MASK_ALIGNMENTS:
            raise make_unknown_name_error("mask alignment", value, MASK_ALIGNMENTS, name)
        elif name == "same_study" and value is not True:
            raise InputError(
                f"same_study is {value!r}",
                code="invalid_value",
                remedy="use True or False",
                parameter=name,
                value=value,
            )
        elif name in ("label", "label_channel"):
            value = _check_integer(name, value, minimum=int(name == "label"))
        normalized[name] = value
    return cast(CaseOptions, normalized)


def _check_integer(name: str, value: object, minimum: int) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(
            f"The {name.replace('_', ' ')} is {value!r}",
            code="invalid_value",
            remedy=f"use a whole number of at least {minimum}",
            parameter=name,
            value=value,
        )
    return int(value)
