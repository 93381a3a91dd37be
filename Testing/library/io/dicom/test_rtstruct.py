"""RTSTRUCT: rasterisation, and each attribute that can change a mask."""

import zipfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.io.dicom.segmentations import polygons, rtstruct
from PancreasRadiomicsLib.io.dicom.segmentations.polygons import fill_polygons
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    GRID,
    SHAPE_PROTOCOL,
    get_full_mask,
    get_note_codes,
    make_ct_array,
    make_image,
    make_sphere_mask,
)
from support.dicom_writing import (
    FRAME_UID,
    make_ct_slices,
    make_dataset,
    make_references,
    make_rtstruct,
    trace_contours,
    write_dataset,
    write_series,
)
from support.input_errors import raises_code
from support.reading import read_mask_on_grid, read_masked_values

CT = make_ct_array()
OTHER_CT = make_ct_array(seed=1)
SPHERE = make_sphere_mask()
SHELL = SPHERE & ~make_sphere_mask(4.0)
SLICE_SHAPE = (40, 40)


def make_rectangle(first_row, last_row, first_column, last_column):
    """Return the polygon along the outer edges of those pixels."""
    rows = (first_row - 0.5, last_row + 0.5)
    columns = (first_column - 0.5, last_column + 0.5)
    return np.array(
        [(rows[0], columns[0]), (rows[0], columns[1]), (rows[1], columns[1]), (rows[1], columns[0])]
    )


def fill_with_skimage(polygon):
    return points_in_poly(np.argwhere(np.ones(SLICE_SHAPE)), polygon).reshape(SLICE_SHAPE)


def make_square(k, first=10, last=20):
    return GRID.to_patient([(k, first, first), (k, first, last), (k, last, last), (k, last, first)])


def write_structure(directory, contours, **options):
    return write_dataset(directory / "rs.dcm", make_rtstruct({"Pancreas": contours}, **options))


def list_filled_slices(path):
    return np.flatnonzero(read_mask_on_grid(path).any(axis=(1, 2))).tolist()


@given(st.integers(0, 10_000), st.integers(3, 12))
def test_any_polygon_is_filled_as_scikit_image_fills_it(seed, vertex_count):
    polygon = np.random.default_rng(seed).uniform(-0.49, 39.49, (vertex_count, 2))
    np.testing.assert_array_equal(fill_polygons([polygon], SLICE_SHAPE), fill_with_skimage(polygon))


def test_overlapping_contours_are_united_unless_their_type_is_xor():
    rectangles = [make_rectangle(2, 15, 2, 17), make_rectangle(8, 21, 6, 21)]
    first_mask, second_mask = map(fill_with_skimage, rectangles)
    np.testing.assert_array_equal(fill_polygons(rectangles, SLICE_SHAPE), first_mask | second_mask)
    np.testing.assert_array_equal(
        fill_polygons(rectangles, SLICE_SHAPE, is_xor=True), first_mask ^ second_mask
    )


@given(st.permutations(range(5)))
def test_nested_contours_alternate_and_an_overlapping_one_fills_a_hole(order):
    rectangles = [make_rectangle(n, 30 - n, n, 30 - n) for n in (0, 1, 8, 12)] + [
        make_rectangle(2, 6, 20, 38)
    ]
    outer, hole, island, inner_hole, addition = map(fill_with_skimage, rectangles)
    actual = fill_polygons([rectangles[index] for index in order], SLICE_SHAPE)
    np.testing.assert_array_equal(actual, (outer ^ hole ^ island ^ inner_hole) | addition)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.001, 0.1]))
def test_a_repeated_contour_counts_once_in_any_direction_and_rounding(seed, jitter):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = rng.uniform(18, 20, 2) + rng.uniform(3, 15) * np.column_stack([np.sin(angles), np.cos(angles)])
    repeated = np.roll(circle, 7, axis=0)[::-1] + rng.uniform(-jitter, jitter, circle.shape)
    actual = fill_polygons([circle, repeated], SLICE_SHAPE)
    first_mask, second_mask = map(fill_with_skimage, (circle, repeated))
    assert (first_mask & second_mask <= actual).all()
    assert (actual <= first_mask | second_mask).all()


def test_holes_repeated_contours_and_empty_structures(tmp_path):
    structures = {"Body": [make_square(3)], "Pancreas": trace_contours(SHELL, GRID) * 2, "Duct": []}
    path = write_dataset(tmp_path / "rs.dcm", make_rtstruct(structures))
    np.testing.assert_array_equal(read_mask_on_grid(path, index=1), SHELL)
    assert not read_mask_on_grid(path, index=2).any()


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "SLP"])
def test_a_contour_through_voxel_centres_includes_them_in_any_storage_order(tmp_path, orientation):
    path = write_structure(tmp_path, [make_square(k) + 0.004 for k in (4, 5)])
    phase = load_case(sitk.DICOMOrient(make_image(CT), orientation), path, GLAND_PROTOCOL).phases[""]
    mask = phase.to_lps_order().masks["pancreas"]
    assert mask.box == ((4, 10, 10), (6, 21, 21))
    assert mask.array.all()


def test_interpolated_contours_are_filled_and_marker_points_are_not(tmp_path):
    dataset = make_rtstruct({"Cyst": [*map(make_square, range(5, 10)), make_square(15)[:1]]})
    types = [
        "CLOSED_PLANAR",
        "INTERPOLATED_PLANAR",
        "INTERPOLATED_PLANAR",
        "CLOSEDPLANAR_XOR",
        "CLOSED_PLANAR",
        "POINT",
    ]
    with pydicom.config.disable_value_validation():
        for item, contour_type in zip(dataset.ROIContourSequence[0].ContourSequence, types, strict=True):
            item.add(pydicom.DataElement("ContourGeometricType", "CS", contour_type, validation_mode=0))
        assert list_filled_slices(write_dataset(tmp_path / "rs.dcm", dataset)) == [5, 6, 7, 8, 9]


def test_contours_from_a_thicker_series_leave_no_stripes(tmp_path):
    assert list_filled_slices(write_structure(tmp_path, map(make_square, (6, 9, 12)))) == list(range(5, 14))


@pytest.mark.parametrize(
    "slices", [(5, 6, 9, 11, 14), (3, 5, 10), (5, 8), (3, 5, 9), (4, 5, 6, 8, 9, 10)], ids=str
)
def test_unevenly_skipped_slices_are_rejected(tmp_path, slices):
    with raises_code("skipped_slices", "skip"):
        read_mask_on_grid(write_structure(tmp_path, map(make_square, slices)))


@pytest.mark.parametrize("skipped_slice", range(9, 16))
def test_any_slice_skipped_in_a_sphere_is_rejected(tmp_path, skipped_slice):
    mask = SPHERE.copy()
    mask[skipped_slice] = False
    with raises_code("skipped_slices", "skip 1 of"):
        read_mask_on_grid(write_structure(tmp_path, trace_contours(mask, GRID)))


@pytest.mark.parametrize(
    "mask",
    [
        make_sphere_mask(7.0, (5, 20, 22)) | make_sphere_mask(7.0, (13, 20, 22)),
        make_sphere_mask(1.9, (5, 9, 9)) | make_sphere_mask(5.0, (9, 30, 30)),
        np.isin(np.arange(24), (2, 3, 4, 9, 10, 11))[:, None, None] & SPHERE[12],
    ],
    ids=["stacked spheres", "lateral cyst", "stacked cylinders"],
)
def test_separate_parts_of_a_structure_are_not_skipped_slices(tmp_path, mask):
    np.testing.assert_array_equal(
        read_mask_on_grid(write_structure(tmp_path, trace_contours(mask, GRID))), mask
    )


@pytest.mark.parametrize(
    ("attributes", "code", "pattern"),
    [
        ({"ContourGeometricType": "OPEN_PLANAR"}, "unsupported_field", "OPEN_PLANAR"),
        ({"ContourGeometricType": "SPLINE"}, "unsupported_field", "SPLINE"),
        ({"NumberOfContourPoints": 5}, "conflicting_fields", "NumberOfContourPoints 5.*ContourData"),
        ({"ContourOffsetVector": [0, 0, 1]}, "unsupported_field", "ContourOffsetVector"),
        ({"ContourSlabThickness": 0.5}, "conflicting_fields", "ContourSlabThickness"),
        ({"ContourData": [0, 0, 0, 9, 0, 0, 9, 9, 9, 0, 9, 9]}, "contours_not_planar", None),
        ({"ContourData": [2e6, 0, 0] * 4}, "limit_exceeded", "1,000,000 mm"),
        ({"ContourData": make_square(4, 0, 90_000).round(2).ravel().tolist()}, "limit_exceeded", "8,192"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_contradictory_or_unsupported_attributes_are_rejected(tmp_path, attributes, code, pattern):
    dataset = make_rtstruct({"Cyst": [make_square(4), make_square(5)]})
    dataset.ROIContourSequence[0].ContourSequence[0].update(attributes)
    with raises_code(code, pattern):
        read_mask_on_grid(write_dataset(tmp_path / "rs.dcm", dataset))


def test_a_hole_that_crosses_its_outer_contour_is_rejected(tmp_path):
    rectangles = (make_rectangle(2, 29, 2, 29), make_rectangle(10, 20, 15, 30))
    contours = [GRID.to_patient(np.insert(rectangle, 0, 4, axis=1)) for rectangle in rectangles]
    with raises_code("ambiguous_contours", "overlap"):
        read_mask_on_grid(write_structure(tmp_path, contours))


def test_a_structures_own_source_series_takes_precedence(tmp_path):
    dataset = make_rtstruct({"Cyst": [make_square(4)]})
    dataset.ROIContourSequence[0].SourceSeriesSequence = [make_dataset(SeriesInstanceUID="1.2.3.77")]
    assert open_segmentation(write_dataset(tmp_path / "rs.dcm", dataset)).select([0]).series_uid == "1.2.3.77"


@pytest.mark.parametrize(("slices", "spacing_mm"), [((4, 6, 8), 2), ((4,), 10)])
def test_slabs_that_contradict_the_source_planes_are_rejected(tmp_path, slices, spacing_mm):
    dataset = make_rtstruct({"Cyst": list(map(make_square, slices))})
    source_planes = make_dataset(SpacingBetweenSlices=spacing_mm)
    dataset.ROIContourSequence[0].SourcePixelPlanesCharacteristicsSequence = [source_planes]
    with raises_code("conflicting_fields", "SpacingBetweenSlices"):
        read_mask_on_grid(write_dataset(tmp_path / "rs.dcm", dataset))


def test_a_keyhole_contour_leaves_its_hole_empty():
    outer, inner = make_rectangle(2, 30, 2, 30), make_rectangle(10, 20, 10, 20)
    channel_ends = np.array([(9.5, 1.5), (9.5, 9.5)])
    keyhole = np.concatenate([outer, channel_ends, inner[:0:-1], channel_ends[::-1]])
    np.testing.assert_array_equal(
        fill_polygons([keyhole], SLICE_SHAPE), fill_with_skimage(outer) ^ fill_with_skimage(inner)
    )


def test_a_duplicate_roi_number_is_rejected(tmp_path):
    dataset = make_rtstruct({"Cyst": [make_square(4)], "Liver": [make_square(9)]})
    dataset.StructureSetROISequence[1].ROINumber = 1
    with raises_code("conflicting_fields", "ROINumber 1"):
        read_mask_on_grid(write_dataset(tmp_path / "rs.dcm", dataset))


@pytest.mark.parametrize(
    ("module", "limit"),
    [(rtstruct, "MAX_CONTOUR_POINTS"), (polygons, "MAX_EDGE_CROSSINGS"), (polygons, "MAX_SLICE_CONTOURS")],
)
def test_contours_past_a_limit_name_it(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with raises_code("limit_exceeded", "limit of .*2 "):
        read_mask_on_grid(write_structure(tmp_path, [make_square(4, n, n + 3) for n in (0, 5, 10)]))


def write_two_series(directory, second_frame_uid):
    """Write two series, and a structure set with a liver on the first and a pancreas on the second."""
    series = [
        make_ct_slices(OTHER_CT, GRID, "1.2.3.11"),
        make_ct_slices(CT, GRID, "1.2.3.12", FrameOfReferenceUID=second_frame_uid),
    ]
    dataset = make_rtstruct({"Liver": [make_square(4)], "Pancreas": trace_contours(SPHERE, GRID)})
    dataset.ReferencedFrameOfReferenceSequence = []
    for slices, roi, contours in zip(
        series, dataset.StructureSetROISequence, dataset.ROIContourSequence[::-1], strict=True
    ):
        write_series(directory / "ct", slices)
        roi.ReferencedFrameOfReferenceUID = slices[0].FrameOfReferenceUID
        item = make_dataset(
            SeriesInstanceUID=slices[0].SeriesInstanceUID, ContourImageSequence=make_references(slices)
        )
        dataset.ReferencedFrameOfReferenceSequence.append(
            make_dataset(
                FrameOfReferenceUID=slices[0].FrameOfReferenceUID,
                RTReferencedStudySequence=[make_dataset(RTReferencedSeriesSequence=[item])],
            )
        )
        if second_frame_uid == FRAME_UID:
            contours.ContourSequence[0].ContourImageSequence = make_references(slices[:1])
    return directory / "ct", write_dataset(directory / "rs.dcm", dataset)


@pytest.mark.parametrize("second_frame_uid", [FRAME_UID, "1.2.3.99"], ids=["one frame", "two frames"])
def test_each_structure_is_measured_on_its_own_series(tmp_path, second_frame_uid):
    directory, path = write_two_series(tmp_path, second_frame_uid)
    np.testing.assert_array_equal(read_masked_values(directory, path, index=1)[0], CT[SPHERE])
    assert read_masked_values(directory, path, index=0)[1].series_uid == "1.2.3.11"
    if second_frame_uid == FRAME_UID:
        with raises_code("ambiguous_series"):
            open_image(directory, segmentations=[open_segmentation(path).select([0, 1])])
    else:
        with raises_code("frame_mismatch"):
            open_segmentation(path).select([0, 1])


def test_a_structure_set_without_a_preamble_selects_its_series(tmp_path):
    write_series(tmp_path, make_ct_slices(CT, GRID) + make_ct_slices(OTHER_CT, GRID, "1.2.3.11"))
    dataset = make_rtstruct({"Pancreas": trace_contours(SPHERE, GRID)}, series="1.2.3.11")
    del dataset.file_meta
    pydicom.dcmwrite(tmp_path / "RS", dataset, implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(
        load_case(tmp_path, tmp_path, GLAND_PROTOCOL).phases[""].image.take(GRID.box), OTHER_CT
    )
    assert "other_series" in get_note_codes(load_case(tmp_path, tmp_path, GLAND_PROTOCOL, series="1.2.3.10"))
    assert (
        load_case(tmp_path, tmp_path, SHAPE_PROTOCOL).phases[""].masks["pancreas"].array.sum() == SPHERE.sum()
    )


def test_contours_belong_to_the_phase_of_their_series(tmp_path):
    coarse_slices = make_ct_slices(
        CT, replace(GRID, spacing_mm=(3.0, 1.0, 1.0)), "1.2.3.11", FrameOfReferenceUID="1.9"
    )
    images = {
        "arterial": write_series(tmp_path / "arterial", coarse_slices),
        "venous": write_series(tmp_path / "venous", make_ct_slices(CT, GRID)),
    }
    path = write_structure(tmp_path, trace_contours(SHELL, GRID))
    protocol = replace(GLAND_PROTOCOL, phases=tuple(images))
    case = load_case(images, path, protocol)
    np.testing.assert_array_equal(get_full_mask(case, phase="venous"), SHELL)
    assert 3 * get_full_mask(case, phase="arterial").sum() == pytest.approx(1.12 * SHELL.sum(), rel=0.1)
    assert "other_frame" in get_note_codes(case)
    assert load_case(images, path, GLAND_PROTOCOL).acquisition["acq_slice_mm"] == 2
    with pytest.raises(pr.InputError, match="same DICOM series"):
        load_case(dict.fromkeys(images, images["venous"]), path, protocol)


@pytest.mark.parametrize(
    ("dataset", "pattern"),
    [
        (
            make_rtstruct({"Pancreas": [make_square(4)]}, series="1.2.9", frame="1.2.8"),
            "frames? of reference",
        ),
        (make_rtstruct({"Pancreas": list(map(make_square, range(20, 30)))}), r"partly outside.*60.0%"),
        (make_rtstruct({"Pancreas": [make_square(4, -5, 4)]}), "partly outside"),
        (make_rtstruct({"BODY": [make_square(4)], "PTV": []}), "'BODY' and 'PTV'"),
    ],
    ids=["other frame", "beyond the slices", "beyond the rows", "no role"],
)
def test_structures_that_do_not_fit_the_image_are_rejected(tmp_path, dataset, pattern):
    directory = write_series(tmp_path / "ct", make_ct_slices(CT, GRID))
    with pytest.raises(pr.InputError, match=pattern):
        load_case(directory, write_dataset(tmp_path / "rs.dcm", dataset), GLAND_PROTOCOL)


def test_a_structure_set_is_not_an_image_and_needs_one(tmp_path):
    path = write_structure(tmp_path, [make_square(4)])
    with raises_code("swapped_inputs"):
        open_image(path)
    with raises_code("missing_input", "no grid of its own"):
        open_segmentation(path).read_mask(0, None)


def test_a_file_that_is_truncated_anywhere_is_rejected(tmp_path):
    path = write_structure(tmp_path, trace_contours(make_sphere_mask(3.0), GRID))
    content = path.read_bytes()
    for length in range(0, len(content), 41):
        path.write_bytes(content[:length])
        with pytest.raises(pr.InputError, match=r"truncated|no supported format"):
            read_mask_on_grid(path)


@pytest.mark.slow
def test_the_ibsi_phantom_is_the_same_from_rtstruct_and_nifti(data, tmp_path):
    directory = data / "ibsi" / "ibsi_1_ct_radiomics_phantom"
    with zipfile.ZipFile(directory / "dicom_with_rtstruct.zip") as archive:
        archive.extractall(tmp_path)
    nifti_masks = {"pancreas": directory / "nifti/mask/mask.nii.gz"}
    expected = pr.extract(directory / "nifti/image/phantom.nii.gz", nifti_masks, "whole-pancreas")
    actual = pr.extract(tmp_path / "image", tmp_path / "mask", "whole-pancreas", roles={"pancreas": "GTV-1"})
    assert dict(actual) == pytest.approx(dict(expected), rel=1e-5)
