"""The case loader's options, its stepwise sources, and segments without a role."""

import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.extraction import extract_case
from PancreasRadiomicsLib.images.assembly import assemble_case
from PancreasRadiomicsLib.images.geometry import Grid, Patch, Volume
from PancreasRadiomicsLib.images.masks import make_empty_mask
from PancreasRadiomicsLib.images.segments.selection import Segment
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.io.cases.reading import CaseSources, read_case_inputs, run_steps
from PancreasRadiomicsLib.io.cases.segments import load_segment_cases, make_segment_protocol
from PancreasRadiomicsLib.io.sources import ImageSource, SegmentationSource
from PancreasRadiomicsLib.io.volumes.writers import write_segmentation
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    GRID,
    get_full_mask,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
)
from support.input_errors import raises_code

CT_ARRAY = make_ct_array()
CT = make_image(CT_ARRAY)
SPHERE = make_sphere_mask()


def test_sources_may_read_in_steps():
    def read_image(box):
        yield
        return Patch(CT_ARRAY).crop(box)

    def read_mask(index, grid):
        yield
        return Volume(SPHERE, GRID)

    segmentation = SegmentationSource([Segment("Pancreas")], read_mask, GRID)
    sources = CaseSources({"": ImageSource(GRID, read_image)}, [{"": {"": segmentation}}])
    assert len(list(read_case_inputs(sources, GLAND_PROTOCOL))) == 2
    case = assemble_case(run_steps(read_case_inputs(sources, GLAND_PROTOCOL)))
    np.testing.assert_array_equal(get_full_mask(case), SPHERE)
    np.testing.assert_array_equal(case.phases[""].image.take(GRID.box), CT_ARRAY)


def test_only_a_crop_of_the_image_is_read():
    grid = Grid((24, 41, 200), GRID.spacing_mm, GRID.origin_mm)
    masks = {"pancreas": make_image(make_sphere_mask(grid=grid), grid)}
    assert (
        load_case(make_image(make_ct_array(grid), grid), masks, GLAND_PROTOCOL)
        .phases[""]
        .image.array.shape[2]
        < 100
    )


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"label_convention": "panoram"}, "unknown_name"),
        ({"mask_alignment": "auto"}, "unknown_name"),
        ({"same_study": "no"}, "invalid_value"),
        ({"label": 0}, "invalid_value"),
        ({"label_channel": 1.5}, "invalid_value"),
    ],
)
def test_invalid_options_are_rejected(options, code):
    with raises_code(code) as caught:
        load_case(CT, {"pancreas": make_image(SPHERE)}, GLAND_PROTOCOL, **options)
    assert caught.value.parameter in options


def test_arrays_take_the_declared_spacing():
    case = load_case(
        CT_ARRAY, {"pancreas": SPHERE}, GLAND_PROTOCOL, second_reader=SPHERE, spacing_mm=GRID.spacing_mm
    )
    assert case.phases[""].grid.spacing_mm == GRID.spacing_mm
    np.testing.assert_array_equal(get_full_mask(case), SPHERE)
    with raises_code("missing_spacing"):
        load_case(CT_ARRAY, {"pancreas": SPHERE}, GLAND_PROTOCOL)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="mask_alignmnet"):
        load_case(CT, {"pancreas": make_image(SPHERE)}, GLAND_PROTOCOL, mask_alignmnet="index")


def test_every_segment_is_measured_with_or_without_a_role(tmp_path):
    masks = {"Pancreas": SPHERE, "Spleen": make_sphere_mask(4, (5, 10, 10))}
    path = tmp_path / "s.seg.nrrd"
    write_segmentation(
        path, {name: Volume(mask, GRID) for name, mask in masks.items()} | {"Liver": make_empty_mask()}
    )
    protocol = make_segment_protocol(
        make_protocol(["lesion", "parenchyma", "lesion-rim-2mm"], required=["lesion"])
    )
    assert protocol.regions == ("roi", "roi-rim-2mm")
    cases = {segment.name: case for segment, case in load_segment_cases(CT, path, protocol)}
    assert cases.pop("Liver").code == "mask_empty"
    for name, mask in masks.items():
        assert extract_case(cases[name], protocol)["roi_original_firstorder_Mean"] == pytest.approx(
            CT_ARRAY[mask].mean()
        )
    assert [segment.name for segment, _ in load_segment_cases(CT, path, protocol, ["spleen"])] == ["Spleen"]
    with raises_code("segment_absent"):
        list(load_segment_cases(CT, path, protocol, ["Kidney"]))


@pytest.mark.parametrize(
    "name", ["whole-pancreas", "ipmn-risk", "aip-vs-pdac", "cyst-subtype", "pdac-morphology"]
)
def test_every_bundled_protocol_has_a_segment_protocol(name):
    protocol = pr.load_protocol(name)
    assert len(make_segment_protocol(protocol).columns) == sum(
        column.region == protocol.regions[0] for column in protocol.columns.values()
    )
