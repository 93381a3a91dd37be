"""Readers of DICOM series, SEG and RTSTRUCT."""
