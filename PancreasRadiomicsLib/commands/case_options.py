"""The flags that correspond to `CaseOptions`."""

import argparse

from ..images.segments.conventions import LABEL_CONVENTIONS
from ..io.cases.options import MASK_ALIGNMENTS, CaseOptions, normalize_case_options


def add_case_option_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to interpret the inputs")
    group.add_argument(
        "--label-convention",
        metavar="NAME",
        help=f"the data set whose label values the segmentations follow: {', '.join(LABEL_CONVENTIONS)}",
    )
    group.add_argument(
        "--label-channel",
        type=int,
        metavar="N",
        help="the layer of a layered segmentation, as in PyRadiomics",
    )
    group.add_argument(
        "--mask-alignment",
        choices=MASK_ALIGNMENTS,
        help="how to map a mask that has the CT's size but another origin or spacing (default: reject it)",
    )
    group.add_argument(
        "--same-study", action="store_true", help="phases from different DICOM studies are one examination"
    )


def get_case_options(arguments: argparse.Namespace) -> CaseOptions:
    names = ("label_convention", "label_channel", "mask_alignment", "same_study")
    return normalize_case_options({name: getattr(arguments, name) for name in names})
