"""Synthetic inputs for the GUI tests: a DICOM study with a spreadsheet, and a patient's visits."""

import numpy as np
import openpyxl
import SimpleITK as sitk

from PancreasRadiomicsLib.images.phantoms import make_phantom, sample_phantom_parameters
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.roles import ROLE_SEGMENTS

from . import dicom_writing as dicom

#: The cyst's diameter at each visit, and the scanner's offset in mm.
VISITS = {"2022-05-01": (22.0, (0, 0, 0)), "2023-05-01": (26.0, (6.4, -4.0, 12.0))}


def write_dicom_study(directory, name, seeds):
    """Write the directory `name`, with a CT series and a DICOM SEG for each phantom, and `name`.xlsx."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append([f"Synthetic phantoms, {name}"])
    sheet.append(["Case ID", "Age", "Sex", "Pathology", "Centre", "Reader"])
    for seed in seeds:
        case_id = f"P{seed:03}"
        high_risk = seed % 2 == 0
        phantom = make_phantom(
            seed, phases=["venous"], **sample_phantom_parameters(seed, high_risk=high_risk)
        )
        volume = phantom.volumes["venous"]
        slices = dicom.make_ct_slices(
            volume.array, volume.grid, series=f"1.2.3.10.{seed}", PatientID=f"77{seed:04}"
        )
        masks = {
            title: mask
            for role, (title, _) in ROLE_SEGMENTS.items()
            if (mask := phantom.mask(role).array).any()
        }
        dicom.write_series(directory / name / case_id / "CT", slices)
        dicom.write_dataset(directory / name / case_id / "segmentation.dcm", dicom.make_seg(slices, masks))
        rng = np.random.default_rng(seed)
        age = round(rng.normal(64 + 4 * high_risk, 9))
        risk, reader_call = (
            "high risk" if value else "low risk" for value in (high_risk, high_risk != (seed % 5 == 0))
        )
        centre = "north" if seed <= 10 else "south"
        sheet.append([case_id, age, str(rng.choice(["F", "M"])), risk, centre, reader_call])
    workbook.save(directory / f"{name}.xlsx")


def write_visits(directory):
    """Write ct-DATE.nrrd and DATE.seg.nrrd for each of `VISITS`, and their case list, visits.csv."""
    rows = ["case_id,patient_id,scan_date,image,segmentation"]
    for scan_date, (diameter_mm, offset_mm) in VISITS.items():
        phantom = make_phantom(phases=["venous"], lesion_mm=diameter_mm, nodule_mm=0)
        files = {f"ct-{scan_date}.nrrd": phantom.image(), f"{scan_date}.seg.nrrd": phantom.segmentation()}
        for name, image in files.items():
            image.SetOrigin(np.add(image.GetOrigin(), offset_mm).tolist())
            sitk.WriteImage(image, directory / name)
        rows.append(f"visit-{len(rows)},A,{scan_date},{','.join(files)}")
    (directory / "visits.csv").write_text("\n".join(rows), encoding="utf-8")


def write_separate_masks(directory, seed, gland_mm=26.0):
    """Write one case as ct.nrrd, pancreas.nrrd and cyst.nrrd."""
    phantom = make_phantom(seed, phases=["venous"], nodule_mm=0, duct_mm=0, bile_duct_mm=0, gland_mm=gland_mm)
    directory.mkdir(parents=True)
    image = phantom.image()
    sitk.WriteImage(image, directory / "ct.nrrd")
    for role, name in (("pancreas", "pancreas.nrrd"), ("lesion", "cyst.nrrd")):
        mask = sitk.GetImageFromArray(phantom.mask(role).array.astype(np.uint8))
        mask.CopyInformation(image)
        sitk.WriteImage(mask, directory / name)


def write_phases_of_two_studies(directory):
    """Write the first visit's phantom as the series `arterial` and `venous`, with the dates of `VISITS`."""
    phantom = make_phantom(phases=["arterial", "venous"], lesion_mm=22.0, nodule_mm=0)
    for number, (scan_date, (phase, volume)) in enumerate(zip(VISITS, phantom.volumes.items(), strict=True)):
        study = {"StudyInstanceUID": f"1.2.3.20.{number}", "StudyDate": scan_date.replace("-", "")}
        slices = dicom.make_ct_slices(volume.array, volume.grid, series=f"1.2.3.21.{number}", **study)
        dicom.write_series(directory / phase, slices)
        sitk.WriteImage(convert_to_sitk(volume), directory / f"{phase}.nrrd")
