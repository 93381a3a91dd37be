"""Measure growth as a console user would, from the visits in the directories 2024 and 2025."""

from pathlib import Path

import slicer

visits = {
    f"{year}-03-01": (
        slicer.util.loadVolume(f"{Path.cwd()}/{year}/venous.nrrd"),
        slicer.util.loadSegmentation(f"{Path.cwd()}/{year}/segmentation.seg.nrrd"),
    )
    for year in (2025, 2024)
}
slicer.util.getModuleLogic("PancreasRadiomics").measureGrowth(visits, out="console")
