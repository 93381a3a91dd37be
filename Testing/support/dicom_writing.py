"""Synthetic DICOM: CT series and RTSTRUCT with pydicom, and SEG with highdicom."""

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

FRAME_UID = "1.2.3.4"
STUDY_UID = "1.2.3.5"
SERIES_UID = "1.2.3.10"
PATIENT_NAME = "Zzyzx^Quorra"
BIRTH_DATE = "19470213"


def make_dataset(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def _make_instance(sop_class, **attributes):
    dataset = make_dataset(
        SOPClassUID=sop_class,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=STUDY_UID,
        PatientName=PATIENT_NAME,
        PatientBirthDate=BIRTH_DATE,
        PatientID="1",
        PatientSex="O",
        **dict.fromkeys(("StudyDate", "StudyTime", "StudyID", "AccessionNumber"), ""),
    )
    dataset.update(attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def round_decimals(values):
    """Round `values` so that they fit DICOM's decimal strings."""
    return [round(float(value), 6) for value in np.ravel(values)]


def make_ct_slices(hu, grid, series=SERIES_UID, slope=1, intercept=-1024, **attributes):
    """Return a dataset for each slice of `hu`, with unsigned 12-bit pixels."""
    slices = []
    for k, values in enumerate(hu):
        dataset = _make_instance(
            uid.CTImageStorage,
            Modality="CT",
            ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            SeriesInstanceUID=series,
            FrameOfReferenceUID=FRAME_UID,
            InstanceNumber=k + 1,
            ImagePositionPatient=round_decimals(grid.to_patient((k, 0, 0))),
            ImageOrientationPatient=round_decimals([grid.axes[2], grid.axes[1]]),
            PixelSpacing=round_decimals(grid.spacing_mm[1:]),
            SliceThickness=round(grid.spacing_mm[0], 6),
            RescaleSlope=slope,
            RescaleIntercept=intercept,
        )
        stored = np.rint((values - intercept) / slope).astype(np.uint16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 12, generate_instance_uid=False)
        dataset.update(attributes)
        slices.append(dataset)
    return slices


def make_enhanced_ct(slices, frame_contents=None):
    """Join `slices` into a multi-frame dataset, with a mapping of Frame Content attributes for each."""
    first = slices[0]
    dataset = _make_instance(
        uid.EnhancedCTImageStorage, Modality="CT", SeriesInstanceUID=first.SeriesInstanceUID
    )
    stored = np.stack([item.pixel_array for item in slices])
    dataset.set_pixel_data(stored, "MONOCHROME2", 12, generate_instance_uid=False)
    dataset.SharedFunctionalGroupsSequence = [
        make_dataset(
            PixelMeasuresSequence=[
                make_dataset(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)
            ],
            PlaneOrientationSequence=[make_dataset(ImageOrientationPatient=first.ImageOrientationPatient)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        make_dataset(
            PlanePositionSequence=[make_dataset(ImagePositionPatient=item.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                make_dataset(RescaleSlope=item.RescaleSlope, RescaleIntercept=item.RescaleIntercept)
            ],
            FrameContentSequence=[make_dataset(**content)],
        )
        for item, content in zip(slices, frame_contents or [{}] * len(slices), strict=True)
    ]
    return dataset


def write_dataset(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def write_series(directory, slices):
    """Write files without a suffix, whose names are not in the slices' order."""
    for dataset in slices:
        write_dataset(directory / f"I{dataset.SOPInstanceUID[-14:]}", dataset)
    return directory


def trace_contours(mask, grid):
    """Return the contours of `mask`, slice by slice, as LPS points."""
    from skimage.measure import find_contours

    return [
        grid.to_patient(np.column_stack([np.full(len(polygon), k), polygon]))
        for k, section in enumerate(mask)
        for polygon in find_contours(section.astype(float), 0.5)
    ]


def make_rtstruct(structures, series=SERIES_UID, frame=FRAME_UID, kind="CLOSED_PLANAR"):
    """Return a structure set. `structures` maps each name to a list of (n, 3) arrays of LPS points."""
    dataset = _make_instance(uid.RTStructureSetStorage, Modality="RTSTRUCT", SeriesInstanceUID="1.2.3.20")
    study = make_dataset(RTReferencedSeriesSequence=[make_dataset(SeriesInstanceUID=series)])
    dataset.ReferencedFrameOfReferenceSequence = [
        make_dataset(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
    ]
    dataset.StructureSetROISequence = []
    dataset.ROIContourSequence = []
    for number, (name, contours) in enumerate(structures.items(), 1):
        dataset.StructureSetROISequence.append(
            make_dataset(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        items = [
            make_dataset(
                ContourGeometricType=kind,
                NumberOfContourPoints=len(points),
                ContourData=round_decimals(points),
            )
            for points in contours
        ]
        # The two sequences are in opposite orders, since only the numbers link them.
        dataset.ROIContourSequence.insert(0, make_dataset(ReferencedROINumber=number, ContourSequence=items))
    return dataset


def make_references(slices):
    """Return the items of a sequence that references `slices`."""
    return [
        make_dataset(ReferencedSOPClassUID=item.SOPClassUID, ReferencedSOPInstanceUID=item.SOPInstanceUID)
        for item in slices
    ]


def make_seg(slices, masks, kind="BINARY", **options):
    """Return a SEG without its empty frames. `masks` maps each name to an array over `slices`."""
    import highdicom
    from highdicom.sr import CodedConcept

    tissue = CodedConcept("85756007", "SCT", "Tissue")
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(masks, 1)
    ]
    pixel_array = np.stack(list(masks.values()), axis=-1)
    identity = ("1.2.3.30", 1, uid.generate_uid(), 1, "maker", "model", "1", "1")
    return highdicom.seg.Segmentation(slices, pixel_array, kind, descriptions, *identity, **options)
