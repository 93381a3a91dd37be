"""Extract features from two files as a console user would, and export them. Arguments: CT, mask, CSV."""

import sys

import slicer

image_path, mask_path, output_path = sys.argv[-3:]
logic = slicer.util.getModuleLogic("PancreasRadiomics")
volume = slicer.util.loadVolume(image_path)
segmentation = slicer.util.loadSegmentation(mask_path)
features = logic.extract(volume, segmentation, "whole-pancreas", roles={"pancreas": "Segment_1"})
logic.export(features, output_path)
