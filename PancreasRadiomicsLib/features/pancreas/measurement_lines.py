"""The positions at which a case's diameters, nodule height and duct calibres are measured."""

from collections.abc import Iterator

import numpy as np

from ...images.case import Case, CasePhase
from ...images.geometry import Grid, Patch
from ...images.regions import build_region_mask
from .calibre import compute_calibre_profile
from .diameters import Chord, measure_diameters
from .measurement import MeasurementLine, Plane
from .morphology import measure_mural_height

#: A chord, with the feature class and name, the title and the plane of its line.
type _LabelledChord = tuple[Chord, str, str, Plane]


def compute_measurement_lines(case: Case, phase: str | None = None) -> list[MeasurementLine]:
    """Return a line for each size of the lesion, the nodule and the ducts that `case` has segmented.

    Parameters
    ----------
    phase
        The key of the phase to measure. The default is the last phase.
    """
    case_phase = case.phases[
        phase if phase is not None and phase in case.phases else list(case.phases)[-1]
    ].to_lps_order()
    lines = []
    for region in ("lesion", "nodule", "duct", "bile_duct"):
        mask = build_region_mask(region, case_phase.masks, case_phase.grid)
        if mask is None or not mask.array.size:
            continue
        for chord, feature, title, plane in _iter_chords(case_phase, region, mask):
            start_mm, end_mm = _locate_chord(chord, case_phase.grid)
            column = f"{region}_original_{feature}"
            lines.append(MeasurementLine(region, column, title, plane, chord.length_mm, start_mm, end_mm))
    return lines


def _iter_chords(case_phase: CasePhase, region: str, mask: Patch) -> Iterator[_LabelledChord]:
    spacing_mm = case_phase.grid.spacing_mm
    if region.endswith("duct"):
        yield _find_widest_chord(mask, spacing_mm), "tube_MaximumCalibre", "Maximum calibre", "axial"
        return
    diameters = measure_diameters(mask, spacing_mm)
    if region == "lesion":
        yield diameters.axial, "pieces_AxialDiameter", "Axial diameter", "axial"
        yield diameters.coronal, "pieces_CoronalDiameter", "Coronal diameter", "coronal"
    else:
        yield measure_mural_height(case_phase), "pieces_Height", "Height from the wall", "3d"
    yield diameters.longest, "pieces_LargestDiameter", "3D diameter", "3d"


def _find_widest_chord(mask: Patch, spacing_mm: tuple[float, ...]) -> Chord:
    """Return the chord in the axial plane that crosses the centerline at right angles where it is widest."""
    profile = compute_calibre_profile(mask, spacing_mm)
    index = int(profile.calibres_mm.argmax())
    neighbours = profile.points_mm[max(index - 1, 0) : index + 2]
    _, tangent_y, tangent_x = neighbours[-1] - neighbours[0]
    normal = np.array([0.0, tangent_x, -tangent_y]) / spacing_mm
    centre = profile.points_mm[index] / spacing_mm + mask.start
    return Chord(float(profile.calibres_mm[index]), centre - normal, centre + normal)


def _locate_chord(chord: Chord, grid: Grid) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return LPS end points exactly the chord's length apart. A chord with no direction follows a row."""
    start_mm, end_mm = grid.to_patient([chord.start, chord.end])
    direction = end_mm - start_mm
    if np.linalg.norm(direction) < 1e-6:
        direction = np.array(grid.axes[2])
    half_vector = direction * chord.length_mm / (2 * np.linalg.norm(direction))
    midpoint_mm = (start_mm + end_mm) / 2
    return tuple((midpoint_mm - half_vector).tolist()), tuple((midpoint_mm + half_vector).tolist())
