"""The label values of public pancreas data sets."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...errors import make_unknown_name_error


@dataclass(frozen=True)
class LabelConvention:
    """The meaning of the values in a data set's label maps.

    Attributes
    ----------
    names
        The segment name of each label that has a role.
    max_label
        The highest label that the data set uses.
    annotated_roles
        The roles that the data set labels wherever they are visible, so that an absent one is not visible.
    """

    title: str
    names: Mapping[int, str]
    max_label: int
    annotated_roles: tuple[str, ...]


LABEL_CONVENTIONS = {
    "panorama": LabelConvention(
        "PANORAMA",
        {1: "lesion", 4: "pancreas", 5: "pancreatic duct", 6: "common bile duct"},
        max_label=6,
        annotated_roles=("lesion", "duct", "bile_duct"),
    ),
    "msd": LabelConvention(
        "Medical Segmentation Decathlon",
        {1: "pancreas", 2: "lesion"},
        max_label=2,
        annotated_roles=("lesion",),
    ),
    "pants": LabelConvention(
        "PanTS",
        {
            7: "common bile duct",
            17: "pancreas",
            18: "pancreas body",
            19: "pancreas head",
            20: "pancreas tail",
            21: "pancreatic duct",
            28: "lesion",
        },
        max_label=28,
        annotated_roles=("lesion", "duct", "bile_duct"),
    ),
}


def get_label_convention(name: str) -> LabelConvention:
    """Return the convention with this key or title, in any letter case."""
    for key, convention in LABEL_CONVENTIONS.items():
        if str(name).strip().casefold() in (key, convention.title.casefold()):
            return convention
    raise make_unknown_name_error("label convention", name, LABEL_CONVENTIONS, "label_convention")
