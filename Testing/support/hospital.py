"""A synthetic hospital's export: DICOM directories named after patients, and a clinician's spreadsheet."""

import re
from dataclasses import dataclass
from datetime import date

import openpyxl

from PancreasRadiomicsLib.images.phantoms import make_phantom

from . import dicom_writing as dicom

SYLLABLES = ("Zyx", "Qwö", "Xul", "Vyx", "Jøq", "Kzé", "Wuq")


@dataclass(frozen=True)
class SyntheticPatient:
    number: int

    @property
    def surname(self):
        return f"{SYLLABLES[self.number % 7]}{SYLLABLES[self.number // 7 % 7].lower()}ington"

    @property
    def birth_date(self):
        return date(1931 + self.number, 1 + self.number % 12, 13 + self.number % 15)

    @property
    def record_number(self):
        """The hospital's number for the patient."""
        return f"00{70913 + 37 * self.number}"

    @property
    def series(self):
        return f"1.2.3.10.{self.number + 1}"

    @property
    def directory_name(self):
        return f"{self.surname}, Quorra {self.birth_date:%d.%m.%Y}"

    @property
    def high_risk(self):
        return self.number % 2 == 1

    def make_phantom(self):
        size = 18 + self.number % 5 + 8 * self.high_risk
        return make_phantom(self.number, lesion_mm=size, duct_mm=3 + 3 * self.high_risk, phases=["venous"])

    def list_identifiers(self):
        """Return the identifiers that no result may contain."""
        dates = [format(self.birth_date, date_format) for date_format in ("%Y%m%d", "%d.%m.%Y", "%Y-%m-%d")]
        return [self.surname, "Quorra", self.record_number, *dates]


def make_identifier_pattern(patients):
    """Match any of these patients' identifiers, but not the same digits within a longer number."""
    return "|".join(
        rf"(?<!\d){re.escape(identifier)}(?!\d)"
        for patient in patients
        for identifier in patient.list_identifiers()
    )


def write_patient(root, patient):
    """Write a venous series, a second series without a segmentation, and an RTSTRUCT or a SEG."""
    phantom = patient.make_phantom()
    directory = root / patient.directory_name / "CT Abdomen"
    ct = phantom.volumes["venous"]
    series = patient.series
    patient_tags = {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": f"{patient.surname}^Quorra",
        "PatientBirthDate": f"{patient.birth_date:%Y%m%d}",
        "PatientID": patient.record_number,
    }
    scanner = {"Manufacturer": "Maker", "KVP": 120, "SeriesDescription": f"venous {patient.surname}"}
    slices = dicom.make_ct_slices(ct.array, ct.grid, series, SeriesNumber=3, **patient_tags, **scanner)
    dicom.write_series(directory / "3 venous", slices)
    monitoring_slices = dicom.make_ct_slices(
        ct.array[:4], ct.grid, f"{series}.2", SeriesNumber=2, **patient_tags, **scanner
    )
    dicom.write_series(directory / "2 monitoring", monitoring_slices)
    names = {"pancreas": "Pancreas", "lesion": "Cyst", "duct": "MPD", "nodule": "Mural nodule"}
    masks = {name: phantom.mask(role).array for role, name in names.items()}
    masks[f"Marker {patient.surname}"] = phantom.mask("bile_duct").array
    if patient.number % 4 < 2:
        segmentation = dicom.make_rtstruct(
            {name: dicom.trace_contours(mask, ct.grid) for name, mask in masks.items()}, series
        )
        segmentation.update(patient_tags)
    else:
        segmentation = dicom.make_seg(slices, masks)
    dicom.write_dataset(directory / f"{patient.surname}.dcm", segmentation)


def write_spreadsheet(path, patients):
    """Write a workbook with a title, empty rows, names, numbers typed as text, and another order."""
    workbook = openpyxl.Workbook()
    rows = [["Pancreatic cysts, resected"], [], ["Patient ID", "Name", "Born", "Age", "CA 19-9 ", "Risk"]]
    for patient in reversed(patients):
        marker = (
            "n/a" if patient.number % 7 == 3 else f"{12 + patient.number * 5 % 31 + 9 * patient.high_risk},5"
        )
        risk = ("low", "High ", "Low", "high")[patient.number % 4]
        rows.append(
            [
                patient.record_number,
                f"{patient.surname}, Quorra",
                patient.birth_date,
                85 - patient.number,
                marker,
                risk,
            ]
        )
    for row in [*rows[:6], [], *rows[6:]]:
        workbook.active.append(row)
    workbook.save(path)
    return path


def write_hospital(root, numbers):
    """Write `scans/` and `clinical.xlsx`, and return the patients."""
    patients = [SyntheticPatient(number) for number in numbers]
    for patient in patients:
        write_patient(root / "scans", patient)
    write_spreadsheet(root / "clinical.xlsx", patients)
    return patients
