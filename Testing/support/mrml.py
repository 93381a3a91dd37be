"""Real MRML scenes, inside Slicer or with the slicer-core package."""

import unittest
from dataclasses import replace

import numpy as np
import slicer

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsBackend.scene import CaseNodes, read_case
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.roles import ROLE_SEGMENTS
from PancreasRadiomicsLib.worker.codec import resolve_library_name

PHANTOM = make_phantom(spacing_mm=(1.5, 1.5, 2.5), size_mm=(200, 180, 160))
MASKS = {name: PHANTOM.mask(role) for role, (name, _) in ROLE_SEGMENTS.items()}

#: Keeps the segmentation logic of the latest scene alive.
_module_logics = []


def create_scene():
    """Return an empty scene that supports segmentations."""
    if getattr(slicer, "mrmlScene", None) is not None:
        slicer.mrmlScene.Clear()
        return slicer.mrmlScene
    scene = slicer.vtkMRMLScene()
    _module_logics[:] = [slicer.vtkSlicerSegmentationsModuleLogic()]
    _module_logics[0].SetMRMLScene(scene)
    return scene


def run_steps(steps):
    """Exhaust a generator of the scene code and return its result. Its requests run in this process."""
    result = None
    try:
        while True:
            request = steps.send(result)
            result = request and resolve_library_name(request.function_name)(
                *request.arguments, **request.options
            )
    except StopIteration as stop:
        return stop.value


class SceneTestCase(unittest.TestCase):
    """Starts with the phantom's venous CT and its segments, whose IDs equal their names."""

    def setUp(self):
        self.scene = create_scene()
        self.volume = scene_output.add_volume(self.scene, PHANTOM.volumes["venous"], "CT")
        self.segmentation = scene_output.add_masks(self.scene, MASKS, "Contours")
        self.case = CaseNodes(self.volume, self.segmentation)

    def read_phase(self, protocol="ipmn-risk", **changes):
        """Return the only `CasePhase` of the case, with `changes` to its `CaseNodes`."""
        case = run_steps(read_case(replace(self.case, **changes), load_protocol(protocol))).build()
        return case.phases[""]

    def assert_rejected(self, code, protocol="ipmn-risk", **changes):
        with self.assertRaises(InputError) as raised:
            self.read_phase(protocol, **changes)
        self.assertEqual(raised.exception.code, code, raised.exception)
        self.assertNotIn("--", str(raised.exception))

    def assert_voxel_count(self, mask, *segment_names):
        self.assertEqual(
            mask.array.sum(), np.any([MASKS[name].array for name in segment_names], axis=0).sum()
        )

    def get_segment(self, segment_id):
        return self.segmentation.GetSegmentation().GetSegment(segment_id)
