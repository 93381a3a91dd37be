"""Readers and writers of NRRD, NIfTI and MetaImage files."""
