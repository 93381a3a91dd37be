"""A case from its files into the scene, and from there through a worker."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import PancreasRadiomicsLib as pr
from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsBackend.scene import CaseNodes, read_case
from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
from PancreasRadiomicsLib.worker import case_loading, operations
from support.mrml import create_scene, run_steps
from support.worker_client import WorkerClient


@pytest.fixture
def case_list(tmp_path):
    write_phantom(make_phantom(spacing_mm=(1.5, 1.5, 2.5), phases=["venous"]), tmp_path)
    rows = "a,venous.nrrd,segmentation.seg.nrrd\nb,venous.nrrd,\n"
    (tmp_path / "cases.csv").write_text(f"case_id,image,segmentation\n{rows}", encoding="utf-8")
    return tmp_path / "cases.csv"


@pytest.mark.slow
def test_nodes_give_the_values_of_their_files(case_list, tmp_path):
    protocol = pr.load_protocol("ipmn-risk")
    with WorkerClient() as worker:
        loaded_case = worker.run_request(operations.LOAD_LISTED_CASE(case_list, "a", "ipmn-risk")).result
        case = run_steps(scene_output.add_case(create_scene(), loaded_case, "a"))
        payload = run_steps(read_case(case, protocol))
        actual = worker.run_request(operations.EXTRACT_CASE(payload, protocol)).result
    expected = pr.extract(tmp_path / "venous.nrrd", tmp_path / "segmentation.seg.nrrd", protocol)
    assert dict(actual) == pytest.approx(dict(expected), rel=1e-9, nan_ok=True)


def test_a_case_without_a_segmentation_gets_an_empty_one_on_its_ct(case_list):
    loaded_case = case_loading.load_listed_case(case_list, "b", "ipmn-risk")
    case = run_steps(scene_output.add_case(create_scene(), loaded_case, "b"))
    assert case.segmentation.GetSegmentation().GetNumberOfSegments() == 0
    assert case.segmentation.GetNodeReference("referenceImageGeometryRef") is case.image


def test_cancelling_the_load_removes_the_nodes_that_were_added():
    scene = create_scene()
    steps = scene_output.add_case(scene, case_loading.load_sample_case(), "Sample")
    while scene.GetFirstNodeByClass("vtkMRMLSegmentationNode") is None:
        next(steps)
    steps.close()
    assert [node for node in scene.GetNodes() if node.IsA("vtkMRMLDisplayableNode")] == []


def test_a_listed_case_with_a_shifted_mask_loads_and_is_still_rejected(case_list, tmp_path):
    labels = sitk.ReadImage(tmp_path / "venous.nrrd") > 100
    labels.SetOrigin(np.add(labels.GetOrigin(), (6, 0, 0)))
    sitk.WriteImage(labels, tmp_path / "pancreas.nrrd")
    case_list.write_text("case_id,image,segmentation\na,venous.nrrd,pancreas.nrrd\n", encoding="utf-8")
    loaded_case = case_loading.load_listed_case(case_list, "a", "whole-pancreas")
    case = run_steps(scene_output.add_case(create_scene(), loaded_case, "a"))
    with pytest.raises(pr.InputError) as raised:
        run_steps(read_case(case, pr.load_protocol("whole-pancreas")))
    assert raised.value.code == "mask_shifted"


def test_a_volume_whose_units_slicer_ignores_is_rejected_until_its_geometry_is_edited(case_list, tmp_path):
    header, _, voxels = (tmp_path / "venous.nrrd").read_bytes().partition(b"\n\n")
    (tmp_path / "cm.nrrd").write_bytes(header + b'\nspace units: "cm" "cm" "cm"\n\n' + voxels)
    scene = create_scene()
    case = run_steps(
        scene_output.add_case(scene, case_loading.load_listed_case(case_list, "a", "ipmn-risk"), "a")
    )
    volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage_node = scene.AddNode(slicer.vtkMRMLVolumeArchetypeStorageNode())
    storage_node.SetFileName(str(tmp_path / "cm.nrrd"))
    volume.SetAndObserveStorageNodeID(storage_node.GetID())
    assert storage_node.ReadData(volume)
    case = CaseNodes(volume, case.segmentation)
    with pytest.raises(pr.InputError, match="units"):
        run_steps(read_case(case, pr.load_protocol("ipmn-risk")))
    volume.SetOrigin(np.add(volume.GetOrigin(), 0.01))
    assert run_steps(read_case(case, pr.load_protocol("ipmn-risk"))).build().lesions
