"""Segmentation objects: SEG and RTSTRUCT."""
