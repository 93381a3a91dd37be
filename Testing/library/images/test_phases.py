"""Several contrast phases: which masks each one gets, and whether they show the same anatomy."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.images.registration import bin_image, register_rigid
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.notes import BLOCKING_CODES
from PancreasRadiomicsLib.roles import PHASES
from support import dicom_writing as dicom
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    GRID,
    get_full_mask,
    get_note_codes,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
)
from support.input_errors import raises_code

CT = make_image(make_ct_array())
SPHERE = make_sphere_mask()
LESION = {"lesion": make_image(SPHERE)}
THREE_PHASES = make_protocol(["lesion"], required=["lesion"], phases=list(PHASES))
REGISTERING = replace(THREE_PHASES, preprocessing=replace(THREE_PHASES.preprocessing, align_phases="rigid"))
SHIFTED_GRID = replace(GRID, origin_mm=tuple(np.add(GRID.origin_mm, (0, 0, 4))))


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(1, lesion="mass", spacing_mm=(1.2, 1.2, 2))


def move_phase(phantom, phase, shift_mm, degrees=0):
    """Return the image of `phase` after a rigid motion, and the motion's matrix."""
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    motion[:3, 3] = shift_mm
    volume = phantom.volumes[phase]
    return replace(volume, grid=Grid.from_affine(volume.grid.shape, motion @ volume.grid.affine)), motion


def test_masks_are_transferred_by_position_unless_a_phase_has_its_own():
    images = {"Arterial": CT, "venous": make_image(make_ct_array(), SHIFTED_GRID), "non-contrast": CT}
    segmentations = {"": LESION, "noncontrast": {"lesion": make_image(make_sphere_mask(7))}}
    case = load_case(images, segmentations, THREE_PHASES)
    np.testing.assert_array_equal(get_full_mask(case, "lesion", "arterial"), SPHERE)
    np.testing.assert_array_equal(get_full_mask(case, "lesion", "venous"), np.roll(SPHERE, -2, axis=0))
    np.testing.assert_array_equal(get_full_mask(case, "lesion", "noncontrast"), make_sphere_mask(7))
    assert case.acquisition["acq_venous_slice_mm"] == 2


def test_a_mask_on_the_grid_of_one_phase_belongs_to_that_phase():
    images = {"arterial": make_image(make_ct_array(), SHIFTED_GRID), "venous": CT}
    case = load_case(images, LESION, THREE_PHASES)
    np.testing.assert_array_equal(get_full_mask(case, "lesion", "venous"), SPHERE)
    assert [note.phase for note in case.notes if note.code == "carried"] == ["arterial"]


def test_a_mask_declared_for_another_phase_may_be_on_a_shifted_grid():
    protocol = replace(THREE_PHASES, phases=("venous",))
    case = load_case({"venous": make_image(make_ct_array(), SHIFTED_GRID)}, {"arterial": LESION}, protocol)
    np.testing.assert_array_equal(get_full_mask(case, "lesion"), np.roll(SPHERE, -2, axis=0))
    assert "carried" in get_note_codes(case)


def test_phases_from_different_dicom_studies_require_a_declaration(tmp_path):
    for number, phase in enumerate(("arterial", "venous")):
        slices = dicom.make_ct_slices(make_ct_array(), GRID, f"1.2.3.1{number}")
        for dataset in slices:
            dataset.StudyInstanceUID = f"1.2.3.7{number}"
        dicom.write_series(tmp_path / phase, slices)
    images = {phase: tmp_path / phase for phase in ("arterial", "venous")}
    with raises_code("different_studies", "same_study=True") as caught:
        load_case(images, LESION, THREE_PHASES)
    assert "1.2.3" not in str(caught.value)
    assert list(load_case(images, LESION, THREE_PHASES, same_study=True).phases) == ["arterial", "venous"]


def test_a_series_of_another_phase_requires_a_declaration(tmp_path):
    dicom.write_series(
        tmp_path, dicom.make_ct_slices(make_ct_array(), GRID, SeriesDescription="Abdomen native")
    )
    protocol = replace(THREE_PHASES, phases=("venous",))
    with raises_code("phase_mismatch"):
        load_case(tmp_path, LESION, protocol)
    assert "phase_mismatch" in get_note_codes(load_case({"venous": tmp_path}, LESION, protocol))


@pytest.mark.slow
def test_the_real_follow_up_study_is_not_accepted_as_a_phase(data, tmp_path):
    directory = data / "multiphase-follow-up"
    for study in ("baseline", "follow-up"):
        shutil.unpack_archive(directory / f"{study}.zip", tmp_path / study)
    masks = {"lesion": directory / "baseline_head_sphere.nii.gz"}

    def load_phases(venous_study, **options):
        images = {"arterial": tmp_path / "baseline", "venous": tmp_path / venous_study}
        return load_case(images, masks, THREE_PHASES, series={"arterial": "4:1", "venous": "4:2"}, **options)

    assert not get_note_codes(load_phases("baseline")) & BLOCKING_CODES
    with raises_code("different_studies"):
        load_phases("follow-up")
    assert get_note_codes(load_phases("follow-up", same_study=True)) & BLOCKING_CODES == {"phase_misaligned"}


def test_missing_and_unspecified_phases():
    case = load_case({"venous": CT}, LESION, THREE_PHASES)
    assert list(case.phases) == ["venous"]
    assert [(note.code, note.phase) for note in case.notes] == [
        ("phase_missing", phase) for phase in PHASES[:2]
    ]
    with raises_code("phase_required"):
        load_case(CT, LESION, THREE_PHASES)
    with raises_code("unknown_name", "did you mean 'arterial'"):
        load_case({"arteria": CT}, LESION, THREE_PHASES)
    with raises_code("missing_input", "image="):
        load_case(None, LESION, THREE_PHASES)


def test_a_single_phase_protocol_takes_only_its_phase():
    protocol = replace(GLAND_PROTOCOL, phases=("venous",))
    masks = {"pancreas": make_image(SPHERE)}
    with raises_code("wrong_phase", "is for the venous phase, but was given arterial"):
        load_case({"arterial": CT}, masks, protocol)
    case = load_case({"arterial": make_image(make_ct_array(seed=1)), "venous": CT}, masks, protocol)
    np.testing.assert_array_equal(case.phases[""].image.take(GRID.box), make_ct_array())


@pytest.mark.parametrize(("shift_mm", "expected"), [((1, 1, 2), []), ((20, -15, 20), ["venous"])])
def test_a_phase_with_other_anatomy_at_the_masks_is_invalidated(phantom, shift_mm, expected):
    images = {
        "arterial": phantom.image("arterial"),
        "venous": convert_to_sitk(move_phase(phantom, "venous", shift_mm)[0]),
    }
    case = load_case(images, {"lesion": convert_to_sitk(phantom.mask("lesion"))}, THREE_PHASES)
    invalid_phases = [
        phase for phase in case.phases if any(n.invalidates(phase, "lesion", True) for n in case.notes)
    ]
    assert invalid_phases == expected


@pytest.mark.parametrize(("shift_mm", "degrees"), [((3, -4, 9), 0), ((-2, 3, -24), 4)])
@pytest.mark.slow
def test_rigid_registration_follows_a_known_motion(phantom, shift_mm, degrees):
    lesion = phantom.mask("lesion")
    moved, motion = move_phase(phantom, "noncontrast", shift_mm, degrees)
    images = {"arterial": phantom.image("arterial"), "noncontrast": convert_to_sitk(moved)}

    def compute_dice(protocol):
        case = load_case(images, {"lesion": convert_to_sitk(lesion)}, protocol)
        mask = get_full_mask(case, "lesion", "noncontrast")
        return 2 * (mask & lesion.array).sum() / (mask.sum() + lesion.array.sum())

    assert compute_dice(THREE_PHASES) < 0.6
    assert compute_dice(REGISTERING) == compute_dice(REGISTERING) > 0.98
    matrix = register_rigid([lesion], bin_image(phantom.volumes["arterial"]), bin_image(moved))
    np.testing.assert_allclose(matrix[:3, 3], motion[:3, 3], atol=1)


@pytest.mark.slow
def test_registration_with_unrelated_anatomy_is_rejected(phantom):
    grid = phantom.labels.grid
    noise = make_image(np.random.default_rng(0).normal(0, 60, grid.shape), grid)
    with raises_code("registration_failed", "noncontrast image could not be aligned"):
        load_case(
            {"arterial": phantom.image("arterial"), "noncontrast": noise}, phantom.segmentation(), REGISTERING
        )
