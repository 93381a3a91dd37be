"""Make a case list from a directory of images and segmentations."""

from .builder import make_case_list, replace_segmentation

__all__ = ["make_case_list", "replace_segmentation"]
