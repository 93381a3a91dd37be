"""Quality notes on a region's voxels and on a mask's plausibility, and the features that they invalidate."""

import numpy as np
import pytest
from scipy import ndimage

from PancreasRadiomicsLib.images.geometry import Box
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.images.quality.checks import check_region
from PancreasRadiomicsLib.images.regions import build_region_mask
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.notes import Note
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    GLAND_SHAPE_CODES,
    GRID,
    LESION_PROTOCOL,
    get_full_mask,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
)
from support.shared_data import REAL_CT, REAL_MASK

CT = make_ct_array()
SPHERE = make_sphere_mask()
GLAND_SIZE_PROTOCOL = make_protocol(classes=["size"])
GLAND_DIAMETER_PROTOCOL = make_protocol(classes=["shape"])


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(2, lesion_mm=20, phases=["venous"], spacing_mm=(1, 1, 2))


@pytest.fixture(scope="module")
def real_gland(data):
    return load_case(None, {"pancreas": REAL_MASK}, GLAND_SIZE_PROTOCOL).phases[""].to_lps_order()


def collect_notes(image, masks, protocol=GLAND_PROTOCOL, **arguments):
    """Return the notes of the case and of all its regions, by code."""
    case = load_case(image, masks, protocol, **arguments)
    phase = case.phases[""]
    notes = list(case.notes)
    for region in protocol.regions:
        notes += check_region(phase, region, build_region_mask(region, phase.masks, phase.grid), protocol)
    return {note.code: note for note in notes}


def get_warnings(notes):
    return {code for code, note in notes.items() if note.level == "warning"}


def set_voxel(array, value, index=(12, 20, 22)):
    array = array.copy()
    array[index] = value
    return array


def test_the_real_gland_gets_its_size_and_no_warning(data):
    (note,) = collect_notes(REAL_CT, {"pancreas": REAL_MASK}).values()
    assert note.level == "info"
    assert "on 71 slices (57.8 mL), in 1 component" in note.message


@pytest.mark.parametrize(
    ("values", "mask", "expected"),
    [
        pytest.param(CT, SPHERE, set(), id="clean"),
        pytest.param(set_voxel(CT, -1000), SPHERE, {"air"}, id="air"),
        pytest.param(set_voxel(CT, 900), SPHERE, {"calcification"}, id="calcium"),
        pytest.param(CT, make_sphere_mask(1.0), {"small_region"}, id="tiny"),
        pytest.param(CT, make_sphere_mask(9.0, (12, 20, 30)), {"fat"}, id="slightly off"),
        pytest.param(
            CT,
            make_sphere_mask(9.0, (12, 20, 40)),
            {"scan_edge", "scan_truncated", "mask_misplaced"},
            id="far off",
        ),
        pytest.param(CT + 1024, SPHERE, {"not_hu"}, id="offset"),
        pytest.param(CT / 300, SPHERE, {"not_hu"}, id="normalised"),
        pytest.param(np.clip(CT + 90, 0, 255).astype(np.uint8), SPHERE, {"not_hu"}, id="windowed"),
    ],
)
def test_each_fault_gets_its_warning_and_no_other(values, mask, expected):
    notes = collect_notes(make_image(values), {"pancreas": make_image(mask)})
    assert get_warnings(notes) - GLAND_SHAPE_CODES == expected


@pytest.mark.parametrize(
    ("first_slice", "expected"), [(8, {"scan_edge"}), (11, {"scan_edge", "scan_truncated"})]
)
def test_a_scan_that_ends_inside_the_lesion_invalidates_it_but_a_tight_crop_does_not(first_slice, expected):
    grid = GRID.crop(Box((first_slice, 0, 0), GRID.shape))
    masks = {"lesion": make_image(SPHERE[first_slice:], grid)}
    notes = collect_notes(
        make_image(CT[first_slice:], grid), masks, make_protocol(["lesion"], required=["lesion"])
    )
    assert get_warnings(notes) == expected
    assert any(note.invalidates("", "lesion", False) for note in notes.values()) == (len(expected) == 2)


def test_gas_invalidates_only_the_intensity_features_of_its_region():
    masks = {"pancreas": make_image(SPHERE), "lesion": make_image(make_sphere_mask(4))}
    note = collect_notes(make_image(set_voxel(CT, -1000)), masks, LESION_PROTOCOL)["air"]
    assert note.invalidates("", "lesion", uses_intensity=True)
    assert not note.invalidates("", "lesion", uses_intensity=False)
    assert not note.invalidates("", "parenchyma", uses_intensity=True)
    assert Note.from_dict(note.to_dict()) == note


def test_a_stored_note_without_a_region_applies_to_all():
    note = Note.from_dict({"code": "mask_shifted", "message": "Shifted.", "level": "warning"})
    assert note.invalidates("venous", "gland", uses_intensity=False)
    assert not Note("calcification", "Calcified.").invalidates("", "gland", uses_intensity=True)


def test_fat_in_a_rim_is_reported_but_invalidates_nothing():
    protocol = make_protocol(["lesion-rim-5mm"], required=["lesion"])
    notes = collect_notes(make_image(CT), {"lesion": make_image(SPHERE)}, protocol)
    assert get_warnings(notes) == {"rim_fat"}
    assert not notes["rim_fat"].invalidates("", "lesion-rim-5mm", uses_intensity=True)


@pytest.mark.parametrize(("feature_class", "expected"), [("shape", {"islands"}), ("pieces", set())])
def test_a_stray_nodule_voxel_gets_a_warning_if_a_diameter_spans_it(feature_class, expected):
    nodule = make_image(set_voxel(make_sphere_mask(3), True, (2, 2, 2)))
    protocol = make_protocol(["nodule"], [feature_class], ["nodule"])
    assert get_warnings(collect_notes(None, {"nodule": nodule}, protocol)) == expected


def test_spacing_far_from_the_paper_gets_a_warning():
    protocol = make_protocol(paper_acquisition={"pixel_mm": [0.6, 0.7], "slice_mm": [5, 5]})
    notes = collect_notes(make_image(CT), {"pancreas": make_image(SPHERE)}, protocol)
    assert "pixel_size" not in notes
    assert "is 2 mm, against 5 mm" in notes["slice_thickness"].message


def keep_half(mask, axis, upper):
    indices = np.indices(mask.shape, sparse=True)[axis]
    return mask & ((indices >= mask.shape[axis] // 2) == upper)


def cut_obliquely(mask):
    k, j, i = np.indices(mask.shape, sparse=True)
    return mask & (i + 0.4 * j + 0.3 * k < 0.55 * mask.shape[2] + 0.2 * mask.shape[1] + 0.15 * mask.shape[0])


def make_hollow(mask):
    return mask & ~ndimage.binary_erosion(mask, np.ones((1, 3, 3)), iterations=2)


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        pytest.param(lambda mask: ndimage.binary_erosion(mask, iterations=8), "gland_volume", id="small"),
        pytest.param(cut_obliquely, "gland_truncated", id="oblique"),
        pytest.param(make_hollow, "hollow_mask", id="hollow"),
        pytest.param(
            lambda mask: mask & (np.arange(len(mask)) % 3 == 0)[:, None, None], "missing_slices", id="sparse"
        ),
        *(
            pytest.param(
                lambda mask, axis=axis, upper=upper: keep_half(mask, axis, upper),
                "gland_truncated",
                id=f"half {axis} {upper}",
            )
            for axis in range(3)
            for upper in (False, True)
        ),
    ],
)
def test_errors_planted_in_the_real_gland_are_flagged(real_gland, corrupt, expected):
    mask = real_gland.masks["pancreas"]
    image = make_image(corrupt(mask.array), real_gland.grid.crop(mask.box))
    assert expected in get_warnings(collect_notes(None, {"pancreas": image}, GLAND_SIZE_PROTOCOL))


def test_a_stray_voxel_is_removed_from_the_gland_but_a_detached_part_gets_a_warning(phantom):
    gland = np.isin(phantom.labels.array, (1, 2, 3, 5))
    with_stray = make_image(set_voxel(gland, True, (1, 1, 1)), phantom.labels.grid)
    case = load_case(phantom.image(), {"pancreas": with_stray}, GLAND_PROTOCOL)
    np.testing.assert_array_equal(get_full_mask(case), gland)
    assert [(note.code, note.level) for note in case.notes] == [("gland_fragments", "info")]
    with_part = make_image(set_voxel(gland, True, np.s_[1:6, 1:12, 1:12]), phantom.labels.grid)
    assert "islands" in get_warnings(collect_notes(None, {"pancreas": with_part}, GLAND_DIAMETER_PROTOCOL))


def test_a_small_lesion_apart_from_the_gland_is_not_a_stray_fragment(phantom):
    labels = set_voxel(phantom.labels.array, 2, np.s_[2:4, 4:8, 4:8])
    roles = {"pancreas": 1, "lesion": 2}
    case = load_case(None, make_image(labels, phantom.labels.grid), GLAND_DIAMETER_PROTOCOL, roles=roles)
    assert case.phases[""].masks["lesion"].array.sum() == (labels == 2).sum()


@pytest.mark.parametrize("regions", [["lesion"], ["lesion", "parenchyma", "gland"]])
def test_swapped_labels_invalidate_the_lesion_but_not_the_gland(phantom, regions):
    protocol = make_protocol(regions, required=["lesion"])
    image = phantom.image()
    labels = make_image(phantom.labels.array, phantom.labels.grid)
    assert not get_warnings(collect_notes(image, labels, protocol, roles={"pancreas": 1, "lesion": [2, 5]}))
    note = collect_notes(image, labels, protocol, roles={"pancreas": 2, "lesion": 1})["swapped_labels"]
    assert note.invalidates("", "lesion", uses_intensity=False)
    assert not note.invalidates("", "gland", uses_intensity=True)


def test_a_gland_given_as_the_lesion_gets_a_warning(data):
    protocol = make_protocol(["lesion"], ["size"], ["lesion"])
    assert get_warnings(collect_notes(None, {"lesion": REAL_MASK}, protocol)) == {"implausible_lesion"}
