"""The base class of the logic's tests in the application."""

import tempfile
import unittest
from pathlib import Path

import slicer

from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic
from PancreasRadiomicsLib.images.phantoms import make_phantom, sample_phantom_parameters, write_phantom

logic = PancreasRadiomicsLogic()


class LogicTestCase(unittest.TestCase):
    """Starts with the sample case in an otherwise empty scene, and a temporary directory."""

    def setUp(self):
        slicer.mrmlScene.Clear()
        self.case = logic.loadSample()
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" é")))

    def write_case_list(self, case_count, phantom_count=1):
        for seed in range(phantom_count):
            parameters = sample_phantom_parameters(seed, high_risk=seed % 2)
            phantom = make_phantom(seed, phases=["venous"], spacing_mm=(2, 2, 3), **parameters)
            write_phantom(phantom, self.directory / f"{seed}")
        rows = ["case_id,image,segmentation,risk"]
        for index in range(case_count):
            seed = index % phantom_count
            rows.append(f"{index:03},{seed}/venous.nrrd,{seed}/segmentation.seg.nrrd,{index % 2}")
        (self.directory / "cases.csv").write_text("\n".join(rows))
        return self.directory / "cases.csv"
