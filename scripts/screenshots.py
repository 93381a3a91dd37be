"""Regenerate the images in docs/images by following the tutorial in Slicer.

Run as `python -m scripts.screenshots [STEP...]`. The step `real_ct` needs the public test data, and
`follow_up` needs the files that `study` creates.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from Testing.support.shared_data import REAL_CT, ROOT
from Testing.support.slicer_app import run_script
from Testing.support.synthetic_cysts import load_nih_ct, make_synthetic_cyst


def write_ct_with_cyst(directory: Path) -> None:
    """Write the public CT with a synthetic cyst in the body of the pancreas, and the cyst's LPS centre."""
    ct, gland_positions_mm = load_nih_ct()
    left_mm = gland_positions_mm[:, 0]
    centre_mm = gland_positions_mm[np.abs(left_mm - np.percentile(left_mm, 70)) < 2].mean(axis=0)
    cyst = make_synthetic_cyst(ct, centre_mm[None], seed=3, kind="lobulated", diameter_mm=35, slice_mm=1)
    image = convert_to_sitk(ct)
    mask = sitk.BinaryDilate(convert_to_sitk(Volume(cyst.mask.astype(np.uint8), cyst.image.grid)), [2, 2, 2])
    is_cyst = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)
    cyst_image = sitk.Resample(convert_to_sitk(cyst.image), image, interpolator=sitk.sitkNearestNeighbor)
    combined = sitk.Mask(sitk.Cast(cyst_image, image.GetPixelID()), is_cyst) + sitk.MaskNegated(
        image, is_cyst
    )
    sitk.WriteImage(combined, directory / "NIH CT with a synthetic cyst.nrrd")
    np.savetxt(directory / "cyst-centre.txt", centre_mm)


def main(temp_directory: Path, step_names: list[str]) -> int:
    if REAL_CT.is_file():
        write_ct_with_cyst(temp_directory)
    script = Path(__file__).with_name("screenshots_in_slicer.py")
    image_directory = ROOT / "docs" / "images"
    process = run_script(script, temp_directory, image_directory, *step_names, main_window=True, timeout=3600)
    print(process.stdout, process.stderr)
    return process.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="study-") as temp_name:
        sys.exit(main(Path(temp_name), sys.argv[1:]))
