"""A corrupted file gives a result or a one-line `InputError`, and no other exception, warning or output.

PANCREAS_RADIOMICS_FUZZ sets the number of corrupted files for each reader and kind of corruption.
"""

import json
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest
from pydicom import uid

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.cohort.feature_table import read_features
from PancreasRadiomicsLib.cohort.feature_writer import write_features
from PancreasRadiomicsLib.cohort.stability_tables import read_repeated_measurements
from PancreasRadiomicsLib.files import RESOURCES
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.io.tables.table import read_table
from PancreasRadiomicsLib.io.volumes.writers import write_segmentation
from PancreasRadiomicsLib.protocol.loading import save_protocol
from support import dicom_writing as dicom
from support.cases_in_memory import (
    GRID,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
    write_volume,
)
from support.corruption import (
    corrupt_bytes,
    corrupt_dicom_elements,
    corrupt_json,
    corrupt_nifti_header,
    corrupt_tokens,
    corrupt_workbook,
)

ROUND_COUNT = int(os.environ.get("PANCREAS_RADIOMICS_FUZZ", "40"))
CT = make_ct_array()
CT_IMAGE = make_image(CT)
MASKS = {"Pancreas": make_sphere_mask(6.0), "Cyst": make_sphere_mask(3.0)}
MASK_IMAGES = {"pancreas": make_image(MASKS["Pancreas"]), "lesion": make_image(MASKS["Cyst"])}
PROTOCOL = make_protocol(("gland", "lesion"), ("shape", "firstorder", "glcm"))
PARAMETERS = """setting:
  binWidth: 25
  resampledPixelSpacing: [1, 1, 2]
  interpolator: sitkBSpline
  padDistance: 5
  resegmentRange: [-150, 250]
  normalize: false
  force2D: false
  distances: [1, 2]
  voxelArrayShift: 1000
  minimumROISize: 2
  label: 1
imageType:
  Original: {binCount: 16}
  LoG: {sigma: [1.0, 2]}
  Wavelet: {level: 1, wavelet: coif1}
  Exponential: {binCount: 8}
featureClass:
  shape:
  firstorder: [Mean, Energy]
  glcm: [Contrast]
  gldm: []
"""
CASE_LIST_ROWS = [
    ["case_id", "patient_id", "image", "segmentation", "segment_lesion", "size"],
    ["007", 1, "a/ct.nrrd", "~/seg.nrrd", "1+4", 1.5],
    [8, 2, "b\\ct.nrrd", "b/seg.nrrd", "Cyst", 1.234],
]
TEXT_CORRUPTIONS = [corrupt_bytes, corrupt_tokens]
JSON_CORRUPTIONS = [corrupt_json, corrupt_tokens]


class FuzzTarget(NamedTuple):
    """A valid file, the function that reads it, and the corruptions to apply to it."""

    path: Path
    read: Callable
    corruptions: list[Callable]


def write_text(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def extract_with_protocol(path):
    protocol = pr.load_protocol(path)
    path.with_name("saved.json").unlink(missing_ok=True)
    save_protocol(protocol, path.with_name("saved.json"))
    pr.extract(dict.fromkeys(protocol.phases, CT_IMAGE) or CT_IMAGE, MASK_IMAGES, protocol)


def extract_with_image(image):
    pr.extract(image, MASK_IMAGES, PROTOCOL)


def extract_with_segmentation(segmentation):
    pr.extract(CT_IMAGE, segmentation, PROTOCOL)


def read_case_list_and_frame(path):
    read_case_list(path)
    read_table(path).to_frame()


def write_toml_protocol(name, directory):
    text = (RESOURCES / "Protocols" / f"{name}.toml").read_text(encoding="utf-8")
    settings = "".join(line for line in text.splitlines(keepends=True) if not line.startswith("#"))
    return FuzzTarget(write_text(directory / "p.toml", settings), extract_with_protocol, TEXT_CORRUPTIONS)


def write_json_protocol(directory):
    filters = [{"type": kind} for kind in ("log", "mean", "laws", "ibsi_log", "gradient", "lbp2d")]
    classes = {"shape": ["Sphericity"], "firstorder": ["Energy"], "glcm": ["Idn"], "rif": ["EBF"]}
    features = [{"regions": ["lesion"], "classes": classes, "filters": filters}]
    protocol = pr.Protocol.from_dict({"features": features, "preprocessing": {"spacing_mm": [1, 1, 1]}})
    path = write_text(directory / "p.json", json.dumps(protocol.to_dict()))
    return FuzzTarget(path, extract_with_protocol, JSON_CORRUPTIONS)


def write_perturbations(directory):
    types = ("bin-width", "resampling", "noise", "grow-shrink", "random-contour", "active-contour")
    perturbations = [{"type": "shift", "voxels": 0.5}, {"type": "rotation", "degrees": 3}]
    protocol = make_protocol(("lesion",), perturbations=perturbations + [{"type": name} for name in types])
    settings = {name: protocol.to_dict()[name] for name in ("features", "perturbations")}
    path = write_text(directory / "p.json", json.dumps(settings))
    return FuzzTarget(path, partial(pr.stability, CT_IMAGE, MASK_IMAGES), JSON_CORRUPTIONS)


def write_parameter_file(directory):
    return FuzzTarget(write_text(directory / "p.yaml", PARAMETERS), extract_with_protocol, TEXT_CORRUPTIONS)


def write_csv_case_list(directory):
    text = "".join(",".join(map(str, row)) + "\n" for row in CASE_LIST_ROWS)
    return FuzzTarget(write_text(directory / "cases.csv", text), read_case_list_and_frame, TEXT_CORRUPTIONS)


def write_xlsx_case_list(directory):
    workbook = openpyxl.Workbook()
    for row in CASE_LIST_ROWS:
        workbook.active.append(row)
    workbook.save(directory / "cases.xlsx")
    return FuzzTarget(directory / "cases.xlsx", read_case_list_and_frame, [corrupt_bytes, corrupt_workbook])


def write_feature_table(name, directory):
    write_features(directory / "f.csv", pr.extract(CT_IMAGE, MASK_IMAGES, PROTOCOL))
    corruptions = [corrupt_bytes, corrupt_json if name.endswith("json") else corrupt_tokens]
    return FuzzTarget(directory / name, lambda _: read_features(directory / "f.csv").to_frame(), corruptions)


def write_stability_values(directory):
    rows = "".join(f"{n // 2},f,{n % 2},{n}\n" for n in range(12))
    path = write_text(directory / "values.csv", f"case_id,family,variant,original_shape_X\n{rows}")
    return FuzzTarget(
        path, lambda path: read_repeated_measurements(path).select_stable_features(), TEXT_CORRUPTIONS
    )


def list_header_corruptions(path):
    if path.suffix == ".nii":
        return [partial(corrupt_bytes, span=352), corrupt_nifti_header]
    header_end = {".nrrd": b"\n\n", ".mha": b"LOCAL"}.get(path.suffix)
    span = path.read_bytes().index(header_end) if header_end else None
    return [partial(corrupt, span=span) for corrupt in TEXT_CORRUPTIONS]


def write_ct_volume(suffix, directory):
    path = write_volume(directory / f"ct{suffix}", CT, compress=suffix in (".nhdr", ".mha"))
    return FuzzTarget(path, extract_with_image, list_header_corruptions(path))


def write_label_map(suffix, directory):
    path = write_volume(directory / f"mask{suffix}", MASKS["Pancreas"], compress=suffix != ".nii")
    return FuzzTarget(
        path, lambda path: extract_with_segmentation({"pancreas": path}), list_header_corruptions(path)
    )


def write_seg_nrrd(directory):
    path = directory / "case.seg.nrrd"
    write_segmentation(path, {name: Volume(mask, GRID) for name, mask in MASKS.items()})
    return FuzzTarget(path, extract_with_segmentation, list_header_corruptions(path))


def write_rtstruct(directory):
    dataset = dicom.make_rtstruct({name: dicom.trace_contours(mask, GRID) for name, mask in MASKS.items()})
    path = dicom.write_dataset(directory / "rs.dcm", dataset)
    return FuzzTarget(path, extract_with_segmentation, [corrupt_bytes, corrupt_dicom_elements])


def write_seg(kind, directory):
    path = dicom.write_dataset(
        directory / "seg.dcm", dicom.make_seg(dicom.make_ct_slices(CT, GRID), MASKS, kind)
    )
    return FuzzTarget(
        path, extract_with_segmentation, [partial(corrupt_bytes, span=6000), corrupt_dicom_elements]
    )


def write_ct_slice(syntax, directory):
    slices = dicom.make_ct_slices(CT, GRID)[8:17]
    if syntax:
        slices[4].compress(syntax)
    path = dicom.write_dataset(directory / "corrupted", slices.pop(4))
    dicom.write_series(directory, slices)
    corruptions = [partial(corrupt_bytes, span=1100), corrupt_dicom_elements]
    return FuzzTarget(path, lambda _: extract_with_image(directory), corruptions)


def write_enhanced_ct(directory):
    contents = [{"FrameAcquisitionNumber": 1, "StackID": "1"}] * 9
    dataset = dicom.make_enhanced_ct(dicom.make_ct_slices(CT, GRID)[8:17], contents)
    path = dicom.write_dataset(directory / "ct.dcm", dataset)
    return FuzzTarget(path, extract_with_image, [partial(corrupt_bytes, span=2500), corrupt_dicom_elements])


WRITERS = {
    **{
        f"{name}.toml": partial(write_toml_protocol, name)
        for name in ("ipmn-risk", "cyst-subtype", "aip-vs-pdac")
    },
    **{
        writer.__name__.removeprefix("write_"): writer
        for writer in (
            *(write_json_protocol, write_parameter_file, write_csv_case_list, write_xlsx_case_list),
            *(write_perturbations, write_stability_values, write_seg_nrrd, write_rtstruct, write_enhanced_ct),
        )
    },
    **{name: partial(write_feature_table, name) for name in ("f.csv", "f.provenance.json")},
    **{
        f"ct{suffix}": partial(write_ct_volume, suffix)
        for suffix in (".nrrd", ".nhdr", ".nii", ".mha", ".mhd")
    },
    **{f"mask{suffix}": partial(write_label_map, suffix) for suffix in (".nrrd", ".nii", ".mha")},
    **{f"seg_{kind.lower()}": partial(write_seg, kind) for kind in ("BINARY", "FRACTIONAL")},
    "slice": partial(write_ct_slice, None),
    "slice_rle": partial(write_ct_slice, uid.RLELossless),
    "slice_jpeg_ls": partial(write_ct_slice, uid.JPEGLSLossless),
}


def get_error_message(target):
    """Return the message with which the file is rejected, or "" if it is read."""
    message = ""
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        try:
            target.read(target.path)
        except pr.InputError as error:
            message = str(error)
            assert error.code, message
    assert not caught_warnings, caught_warnings[0].message
    assert "\n" not in message, message
    assert len(message) < 1000, message
    return message


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # Writing the corrupted files warns.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.python312] * ("jpeg_ls" in name)) for name in WRITERS]
)
def test_a_corrupted_file_gives_a_result_or_an_input_error(name, tmp_path, capfd):
    target = WRITERS[name](tmp_path)
    valid_content = target.path.read_bytes()
    target.read(target.path)
    messages = []
    for corrupt in target.corruptions:
        for seed in range(ROUND_COUNT):
            target.path.write_bytes(corrupt(valid_content, np.random.default_rng(seed)))
            capfd.readouterr()
            messages.append(get_error_message(target))
            assert capfd.readouterr() == ("", "")
    assert any(messages)
    assert not all(messages)
