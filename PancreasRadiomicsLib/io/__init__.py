"""Readers and writers of volumes, DICOM and tables, and the case loader."""
