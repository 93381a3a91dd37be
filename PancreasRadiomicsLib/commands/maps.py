"""The `maps` command: voxel-wise feature maps and filtered images of one case, or of a case list."""

import argparse
from pathlib import Path

from ..files import check_output_directory
from ..protocol.loading import load_protocol
from . import case_arguments
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    case_arguments.add_protocol_argument(parser)
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the directory for the maps, one NRRD file each"
    )
    parser.add_argument(
        "--features",
        action="extend",
        nargs="+",
        metavar="NAME",
        help="first-order or texture columns, short names such as glcm_Contrast, or filtered images such as "
        "wavelet-HLL (default: the first-order and GLCM features of the original image)",
    )
    parser.add_argument(
        "--radius", type=int, metavar="VOXELS", help="the window's radius (default: the protocol's, or 1)"
    )
    add_overwrite_argument(parser)
    case_arguments.add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.cases:
        return _run_single_case(arguments)
    from ..workflows.feature_maps_cohort import feature_maps_cohort

    return case_arguments.run_cohort(feature_maps_cohort, arguments, "features", "radius", "overwrite")[1]


def _run_single_case(arguments: argparse.Namespace) -> int:
    from ..workflows.feature_maps import compute_case_feature_maps, set_map_radius
    from ..workflows.feature_maps_files import MapWriter, list_map_names

    protocol = set_map_radius(load_protocol(arguments.protocol), arguments.radius)
    check_output_directory(arguments.out)
    entry = case_arguments.parse_single_case(arguments)
    writer = MapWriter(Path(arguments.out), entry, protocol)
    writer.check_outputs(list_map_names(protocol, arguments.features or []), overwrite=arguments.overwrite)
    case = entry.load(protocol)
    maps = compute_case_feature_maps(case, protocol, arguments.features)
    for name, volume in maps.items():
        writer.write_map(name, volume)
    case_arguments.print_notes(case.notes)
    print(f"Wrote {len(maps)} map{'s' * (len(maps) > 1)} to {arguments.out}.")
    return 0
