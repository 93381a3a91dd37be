"""Which segment has which role, and the errors where that is ambiguous."""

import importlib.util
import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.images.masks import make_empty_mask, map_mask_to_grid
from PancreasRadiomicsLib.images.segments.recognition import infer_role, infer_role_from_file_name
from PancreasRadiomicsLib.images.segments.selection import format_selection, parse_segments
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.io.inputs import open_segmentation
from PancreasRadiomicsLib.io.volumes.writers import write_segmentation
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    GRID,
    LESION_PROTOCOL,
    SHAPE_PROTOCOL,
    get_full_mask,
    get_note_codes,
    get_warning_codes,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
    write_volume,
)
from support.input_errors import raises_code

CT = make_image(make_ct_array())
SPHERE = make_sphere_mask()
CORE = make_sphere_mask(4.0)
EMPTY = make_sphere_mask(-1)
LABELS = SPHERE.astype(np.uint8) + CORE
SIZE_PROTOCOL = make_protocol(["gland", "lesion", "duct", "bile_duct"], ["size"])


def make_terminology(type_code, region_code="^^"):
    return f"Segmentation category and type~SCT^1^Category~{type_code}~^^~Anatomic codes~{region_code}~^^"


def count_voxels(case):
    return {role: int(mask.array.sum()) for role, mask in case.phases[""].masks.items()}


@pytest.fixture
def write_segments(tmp_path):
    def write_file(masks):
        volumes = {
            name: make_empty_mask() if mask is None else Volume(mask, GRID) for name, mask in masks.items()
        }
        write_segmentation(tmp_path / "s.seg.nrrd", volumes)
        return tmp_path / "s.seg.nrrd"

    return write_file


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("pancreas", ["pancreas", " PANCREAS ", "Pancreas parenchyma", "whole_pancreas", "Pancreas_1"]),
        ("lesion", ["Cyst", "pancreatic_cyst", "Tumour", "PDAC lesion", "GTV-1", "BD-IPMN"]),
        ("lesion", ["PancreaticTumor", "Mass", "tumour of the pancreatic head"]),
        ("duct", ["duct", "Main pancreatic duct", "MPD", "pancreatic_duct"]),
        ("bile_duct", ["bile_duct", "Common bile duct", "CBD"]),
        ("nodule", ["Mural nodule", "nodule"]),
        (None, ["Segment_1", "", "kidney_cyst_left", "liver tumor", "lung nodule", "pancreas_head"]),
        (None, ["peripancreatic fat", "adrenal_gland_left", "not pancreas", "pancreas + 5mm"]),
        (None, ["cystic duct", "neck mass"]),
    ],
)
def test_roles_from_names(role, names):
    assert {name: infer_role(name) for name in names} == dict.fromkeys(names, role)


@pytest.mark.parametrize(
    ("name", "terminology", "role"),
    [
        ("Segment_1", make_terminology("SCT^15776009^Pancreas"), "pancreas"),
        ("Bauchspeicheldrüse", make_terminology("SCT^15776009^Bauchspeicheldrüse"), "pancreas"),
        ("Segment_2", make_terminology("SCT^367643001^Cyst", "SCT^15776009^Pancreas"), "lesion"),
        ("Cyst", make_terminology("SCT^367643001^Cyst", "SCT^64033007^Kidney"), None),
        ("liver met", make_terminology("SCT^4147007^Mass"), None),
        ("Cyst", make_terminology("SCT^85756007^Tissue"), "lesion"),
        ("Cyst", make_terminology("SCT^15776009^Pancreas"), None),
    ],
)
def test_roles_from_terminology(name, terminology, role):
    assert infer_role(name, terminology) == role


def test_roles_from_file_names_ignore_the_cohort_name():
    expected = {
        "pancreas": "pancreas",
        "017_manual_pancreas": "pancreas",
        "cyst.seg": "lesion",
        "ipmn_017": None,
        "mask": None,
    }
    assert {stem: infer_role_from_file_name(stem) for stem in expected} == expected


def test_a_file_named_pancreas_is_never_suggested_as_the_lesion(tmp_path):
    path = write_volume(tmp_path / "pancreas.nrrd", SPHERE)
    np.testing.assert_array_equal(get_full_mask(load_case(CT, path, GLAND_PROTOCOL)), SPHERE)
    with raises_code("role_missing", r"contains label 1 \(pancreas\): segment the lesion too"):
        load_case(CT, path, LESION_PROTOCOL)
    notes = load_case(CT, path, LESION_PROTOCOL, roles={"lesion": 1}).notes
    assert [note.code for note in notes if note.invalidates("", "lesion", False)] == ["role_conflict"]


@pytest.mark.parametrize(
    ("text", "selection"),
    [
        ("4", 4),
        ("1+4", [1, 4]),
        ("none", None),
        ("5 or none", [5, None]),
        ("Cyst A or none", ["Cyst A", None]),
    ],
)
def test_selections_round_trip_through_text(text, selection):
    assert parse_segments(text) == selection
    assert format_selection(selection) == text


@pytest.mark.parametrize("value", [1, 2, 255])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float64])
def test_any_single_value_is_the_mask_of_a_named_role(value, dtype):
    case = load_case(CT, {"Pancreas": make_image((value * SPHERE).astype(dtype))}, GLAND_PROTOCOL)
    np.testing.assert_array_equal(get_full_mask(case), SPHERE)


def test_an_unnamed_mask_requires_a_role():
    with raises_code("role_missing", r"add roles=\{'pancreas': 255\}"):
        load_case(CT, make_image(255 * SPHERE.astype(np.uint8)), GLAND_PROTOCOL)


def test_two_labels_in_the_mask_of_one_role_require_a_selection():
    with raises_code("role_ambiguous", "contains label 1 and label 2"):
        load_case(CT, {"pancreas": make_image(LABELS)}, GLAND_PROTOCOL)
    case = load_case(CT, {"pancreas": make_image(LABELS)}, GLAND_PROTOCOL, roles={"pancreas": [1, "2"]})
    np.testing.assert_array_equal(get_full_mask(case), SPHERE)


@pytest.mark.parametrize("label", [1, "1", " 1 ", "1.0", 1.0, np.int64(1)])
def test_a_label_in_any_spelling_and_a_note_on_the_other_labels(label):
    case = load_case(CT, make_image(LABELS), GLAND_PROTOCOL, roles={"PANCREAS": label})
    np.testing.assert_array_equal(get_full_mask(case), LABELS == 1)
    assert "label 2" in case.notes[0].message


def test_only_a_declaration_makes_a_role_not_visible(write_segments):
    def load_duct(segmentation, **roles):
        case = load_case(None, segmentation, SHAPE_PROTOCOL, roles=roles)
        return count_voxels(case).get("duct"), get_warning_codes(case)

    labels = make_image(LABELS)
    gland = make_image(SPHERE)
    assert load_duct(labels, pancreas=[1, 2]) == (None, set())
    assert load_duct(labels, pancreas=[1, 2], duct=None) == (0, set())
    assert load_duct(labels, pancreas=[1, 2], duct=5) == (None, {"segment_absent"})
    assert load_duct(labels, pancreas=[1, 2], duct=[5, None]) == (0, set())
    assert load_duct(labels, pancreas=1, duct=[2, None]) == (CORE.sum(), set())
    assert load_duct(labels, pancreas=1, duct=[2, 7]) == (CORE.sum(), {"segment_absent"})
    assert load_duct({"pancreas": gland}) == (None, set())
    assert load_duct({"pancreas": gland, "duct": None}) == (0, set())
    assert load_duct({"pancreas": gland, "duct": make_image(EMPTY)}) == (None, {"segment_empty"})
    assert load_duct({"pancreas": gland, "duct": make_image(CORE)}, duct=5) == (None, {"segment_absent"})
    template = write_segments({"Pancreas": SPHERE, "Duct": None})
    assert load_duct(template) == (None, {"segment_empty"})
    assert load_duct(template, duct=None) == (0, set())
    assert load_duct(template, duct=["Duct", None]) == (0, set())
    unrelated = write_segments({"Pancreas": SPHERE, "Segment_2": CORE})
    assert load_duct(unrelated, duct="Segment_3") == (None, {"segment_absent"})


def test_a_required_lesion_may_be_declared_not_visible_only_without_a_ct(write_segments):
    protocol = make_protocol(["lesion", "duct"], ["size"], ["lesion"])
    path = write_segments({"Duct": SPHERE, "Cyst": None})
    assert count_voxels(load_case(None, path, protocol, roles={"lesion": None}))["lesion"] == 0
    with raises_code("mask_empty", "lesion mask is empty"):
        load_case(None, path, protocol)
    with raises_code("mask_empty", "lesion mask is empty"):
        load_case(CT, path, make_protocol(["lesion", "duct"], required=["lesion"]), roles={"lesion": None})


@pytest.mark.parametrize(
    ("roles", "code", "pattern"),
    [
        (
            {"pancreas": "Gland A"},
            "segment_absent",
            "'Gland A' for the pancreas, but contains 'Pancreas', 'Tube' and 'MPD'",
        ),
        ({"pancreas": 9}, "segment_absent", "no label 9 for the pancreas"),
        ({"lesion": "Tubes"}, "segment_absent", "no segment 'Tubes'"),
        ({"duct": "duct"}, "segment_absent", "no segment 'duct'"),
        ({"pancrease": 1}, "unknown_name", "did you mean 'pancreas'"),
        ("panorama", "invalid_value", "label_convention='panorama'"),
    ],
)
def test_a_wrong_selection_is_rejected_with_the_alternatives(write_segments, roles, code, pattern):
    path = write_segments({"Pancreas": SPHERE, "Tube": make_sphere_mask(2), "MPD": CORE})
    with raises_code(code, pattern):
        load_case(CT, path, GLAND_PROTOCOL, roles=roles)


def test_a_name_cannot_select_from_a_label_map_without_names():
    with raises_code("segment_absent", "no segment 'duct'"):
        load_case(None, make_image(LABELS), SHAPE_PROTOCOL, roles={"pancreas": 1, "duct": "duct"})


def test_two_candidates_are_ambiguous_only_if_the_protocol_uses_the_role(write_segments):
    path = write_segments({"Cyst": SPHERE, "duct 1": CORE, "duct 2": make_sphere_mask(2, (12, 12, 22))})
    with raises_code("role_ambiguous", "could be any of 'duct 1' and 'duct 2'"):
        load_case(CT, path, LESION_PROTOCOL)
    assert count_voxels(load_case(CT, path, LESION_PROTOCOL, roles={"duct": "DUCT_1"}))["duct"] == CORE.sum()
    assert list(count_voxels(load_case(CT, path, make_protocol(["lesion"], required=["lesion"])))) == [
        "lesion"
    ]


def test_a_name_that_only_hints_at_a_role_is_ambiguous(write_segments):
    path = write_segments({"Pancreas": SPHERE, "pancreatic cyst JS": CORE})
    with raises_code("role_ambiguous", r"'pancreatic cyst JS' is unclear \(lesion or none\)"):
        load_case(CT, path, GLAND_PROTOCOL)
    assert count_voxels(load_case(CT, path, GLAND_PROTOCOL, roles={"lesion": None}))["lesion"] == 0


def test_a_missing_or_empty_required_segment_is_rejected(write_segments):
    with raises_code("role_missing", "needs the lesion, but the segmentation contains 'Pancreas'"):
        load_case(CT, write_segments({"Pancreas": SPHERE}), LESION_PROTOCOL)
    with raises_code("role_missing", "needs the lesion"):
        load_case(CT, {"pancreas": make_image(SPHERE)}, LESION_PROTOCOL)
    with raises_code("mask_empty", "lesion mask is empty"):
        load_case(CT, write_segments({"Pancreas": SPHERE, "Cyst": None}), LESION_PROTOCOL)
    with raises_code("mask_empty", "pancreas mask is empty"):
        load_case(CT, {"pancreas": make_image(EMPTY)}, GLAND_PROTOCOL)
    with raises_code("mask_empty", "segmentation is empty"):
        load_case(CT, make_image(EMPTY), GLAND_PROTOCOL, roles={"pancreas": 1})


def test_notes_never_contain_a_segment_name(write_segments):
    case = load_case(CT, write_segments({"Pancreas": SPHERE, "Zzyzx Quorra": CORE}), GLAND_PROTOCOL)
    assert "ignored_segments" in get_note_codes(case)
    assert "Zzyzx" not in str(case.notes)


def test_a_pyradiomics_label_has_the_role_roi():
    protocol = make_protocol(["roi", "gland"], required=(), label=2)
    labels = make_image(LABELS)
    np.testing.assert_array_equal(get_full_mask(load_case(CT, labels, protocol), "roi"), LABELS == 2)
    np.testing.assert_array_equal(get_full_mask(load_case(CT, labels, protocol, label=1), "roi"), LABELS == 1)
    assert list(count_voxels(load_case(CT, labels, protocol, roles={"pancreas": 1}))) == ["pancreas"]
    with raises_code("segment_absent", "select label 2, but the segmentation contains label 1"):
        load_case(CT, make_image(SPHERE), protocol)


def make_striped_labels(labels):
    """Return a label map with one sagittal slab of 1,000 voxels for each of `labels`."""
    array = np.zeros(GRID.shape, np.uint8)
    for index, label in enumerate(labels):
        array[2:12, 2:22, 5 * index : 5 * index + 5] = label
    return make_image(array)


@pytest.mark.parametrize(
    ("convention", "labels", "expected"),
    [
        ("panorama", [1, 2, 3, 4, 5, 6], {"pancreas": 1000, "lesion": 1000, "duct": 1000, "bile_duct": 1000}),
        ("PANORAMA", [2, 4], {"pancreas": 1000, "lesion": 0, "duct": 0, "bile_duct": 0}),
        ("msd", [1, 2], {"pancreas": 1000, "lesion": 1000}),
        (
            "PanTS",
            [14, 17, 18, 19, 20, 21, 28],
            {"pancreas": 4000, "lesion": 1000, "duct": 1000, "bile_duct": 0},
        ),
    ],
)
def test_label_conventions(convention, labels, expected):
    case = load_case(None, make_striped_labels(labels), SIZE_PROTOCOL, label_convention=convention)
    assert count_voxels(case) == expected


@pytest.mark.parametrize(
    ("convention", "labels"), [("panorama", [1, 2]), ("msd", [1, 4, 5]), ("pants", [1, 4])]
)
def test_a_label_map_of_another_convention_is_rejected(convention, labels):
    with raises_code("convention_mismatch"):
        load_case(None, make_striped_labels(labels), SIZE_PROTOCOL, label_convention=convention)


def test_the_parts_of_the_pancreas_are_merged_only_if_all_are_present(tmp_path):
    columns = np.arange(GRID.shape[2])
    for part, (start, stop) in {"head": (0, 18), "body": (18, 26)}.items():
        write_volume(tmp_path / f"pancreas_{part}.nii.gz", SPHERE & (columns >= start) & (columns < stop))
    with raises_code("role_missing"):
        load_case(CT, tmp_path, GLAND_PROTOCOL)
    write_volume(tmp_path / "pancreas_tail.nii.gz", SPHERE & (columns >= 26))
    write_volume(tmp_path / "pancreatic_lesion.nii.gz", EMPTY)
    assert count_voxels(load_case(CT, tmp_path, GLAND_PROTOCOL)) == {"pancreas": SPHERE.sum()}
    assert count_voxels(load_case(CT, tmp_path, GLAND_PROTOCOL, label_convention="pants"))["lesion"] == 0


def test_a_layered_slicer_file_keeps_overlapping_segments(data):
    path = data / "slicer-segmentations" / "SegmentationOverlapping.seg.nrrd"
    layers = sitk.ReadImage(str(path))
    source = open_segmentation(path)
    assert {layers.GetMetaData(f"Segment{index}_Layer") for index in range(len(source.segments))} == {
        "0",
        "1",
    }
    for index, segment in enumerate(source.segments):
        layer, label = (int(layers.GetMetaData(f"Segment{index}_{key}")) for key in ("Layer", "LabelValue"))
        assert segment.name == layers.GetMetaData(f"Segment{index}_Name")
        mask = map_mask_to_grid(source.read_mask(index, None), source.grid).mask.take(source.grid.box)
        np.testing.assert_array_equal(mask, sitk.GetArrayViewFromImage(layers)[..., layer] == label)
    with raises_code("segment_ambiguous"):
        load_case(None, path, SHAPE_PROTOCOL, roles={"pancreas": 1})


def test_an_old_slicer_file_has_a_layer_for_each_segment():
    layers = sitk.Compose([make_image(SPHERE), make_image(CORE)])
    layers.SetMetaData("Segment0_Name", "pancreas")
    layers.SetMetaData("Segment1_Name", "Zyste größer")
    case = load_case(CT, layers, LESION_PROTOCOL, roles={"lesion": "zyste grösser"})
    np.testing.assert_array_equal(get_full_mask(case, "lesion"), CORE)


def test_totalsegmentator_directory_and_label_table(tmp_path):
    for name, mask in {"pancreas": SPHERE, "kidney_cyst_left": make_sphere_mask(2), "liver": EMPTY}.items():
        write_volume(tmp_path / f"{name}.nii.gz", mask)
    assert list(count_voxels(load_case(CT, tmp_path, GLAND_PROTOCOL))) == ["pancreas"]
    row = b'<Label Key="%d" Alpha="1"><![CDATA[%b]]></Label>'
    table = row % (1, b"liver") + row % (2, b"pancreas")
    content = bytearray(write_volume(tmp_path / "all.nii", LABELS).read_bytes())
    content[348:352] = b"\1\0\0\0" + struct.pack("<2i", 128, 0) + table.ljust(120)
    struct.pack_into("<f", content, 108, 480)
    (tmp_path / "all.nii").write_bytes(content)
    np.testing.assert_array_equal(
        get_full_mask(load_case(CT, tmp_path / "all.nii", GLAND_PROTOCOL)), LABELS == 2
    )


@pytest.mark.python312
@pytest.mark.slow
def test_slicer_reads_a_written_layered_file(write_segments):
    path = write_segments({"Pancreas": SPHERE, "Cyste é": CORE, "Duct": None})
    script = """
import sys, slicer
from vtk.util.numpy_support import vtk_to_numpy
scene = slicer.vtkMRMLScene()
storage = slicer.vtkMRMLSegmentationStorageNode()
node = scene.AddNode(slicer.vtkMRMLSegmentationNode())
scene.AddNode(storage).SetFileName(sys.argv[1])
storage.ReadData(node)
for index in range(node.GetSegmentation().GetNumberOfSegments()):
    segment = node.GetSegmentation().GetNthSegment(index)
    labels = vtk_to_numpy(segment.GetRepresentation("Binary labelmap").GetPointData().GetScalars())
    print(ascii(segment.GetName()), (labels == segment.GetLabelValue()).sum())
"""
    if importlib.util.find_spec("vtk") is None:
        pytest.skip("slicer-core is not installed")
    lines = subprocess.check_output([sys.executable, "-c", script, path], text=True).splitlines()
    assert lines == [f"'Pancreas' {SPHERE.sum()}", rf"'Cyste \xe9' {CORE.sum()}", "'Duct' 0"]
