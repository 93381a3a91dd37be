"""Write docs/ibsi.md from a run against IBSI's reference data: `python -m scripts.ibsi_page`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from PancreasRadiomicsLib.files import write_text
from Testing.support import ibsi1, ibsi2
from Testing.support.shared_data import DATA, ROOT

from .feature_reference import format_table

PAGE = ROOT / "docs" / "ibsi.md"


def render_page(data_directory: Path) -> str:
    """Run every comparison, and return the page's text."""
    by_configuration = {
        name: ibsi1.compare_with_reference(data_directory, name) for name in ibsi1.CONFIGURATIONS
    }
    values = [row for rows in by_configuration.values() for row in rows]
    by_family = [(name, [row for row in values if row.family == name]) for name in ibsi1.FAMILIES.values()]
    maps = ibsi2.compare_maps(data_directory)
    filtered = {name: ibsi2.compare_ct_features(data_directory, name) for name in "AB"}
    filtered_values = [row for rows in filtered.values() for row in rows]
    return f"""# IBSI compliance

The Image Biomarker Standardisation Initiative (IBSI) defines radiomic features (IBSI 1) and image filters
(IBSI 2), and publishes test images with the values that correct software must produce. PancreasRadiomics
reproduces {_count_passed(values)} feature values, {_count_passed(maps)} filtered images, and
{_count_passed(filtered_values)} feature values of filtered images.

To follow IBSI in your own study, use the settings in [Protocols](protocols.md#following-ibsi). The
[feature reference](features.md#classes) gives each feature's IBSI identifier.

`python -m scripts.ibsi_page` generates this page from a run against IBSI's reference data (CC BY 4.0 or CC0;
the CT phantom is CC BY-NC 3.0).

## IBSI 1: features

A value passes if it is within IBSI's tolerance or, where that is 0, if it rounds to the reference's three
digits. Features for which IBSI gives no reference value are not counted.

{_format_counts("Configuration", by_configuration.items())}

{_format_counts("Family", by_family)}

## IBSI 2: filtered images

A filtered image passes if every voxel is within {ibsi2.TOLERANCE:.0%} of the reference image's range.

{_format_maps(maps)}

The filters `log` and `wavelet` follow PyRadiomics, whose Laplacian of Gaussian is recursive and is multiplied
by sigma squared. They do not claim IBSI 2 compliance; use `ibsi_log` and `ibsi_wavelet` for that. These are
their results on the tests that their settings can express:

{_format_maps(ibsi2.compare_pyradiomics_filters(data_directory))}

## IBSI 2: features of the filtered CT phantom

IBSI gives consensus values of 18 intensity statistics after each of nine filters. Configuration A filters
each slice in 2D, and configuration B filters in 3D after resampling to 1 mm.

{_format_counts("Configuration", filtered.items())}
"""


def _count_passed(rows: Sequence[ibsi1.Comparison] | Sequence[ibsi2.MapComparison]) -> str:
    return f"{sum(row.has_passed for row in rows):,} of {len(rows):,}"


def _format_counts(heading: str, groups: Iterable[tuple[str, Sequence[ibsi1.Comparison]]]) -> str:
    return format_table([heading, "Passed"], [[name, _count_passed(rows)] for name, rows in groups])


def _format_maps(rows: Iterable[ibsi2.MapComparison]) -> str:
    cells = [
        [row.test_id, row.description, "passed" if row.has_passed else "failed", f"{row.error:.2%}"]
        for row in rows
    ]
    return format_table(["Test", "Image and boundary condition", "Outcome", "Largest difference"], cells)


if __name__ == "__main__":
    write_text(PAGE, render_page(DATA))
