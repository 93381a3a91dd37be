"""Names for the objects of VTK, Slicer and PythonQt, none of which has type annotations."""

from typing import Any

type MrmlScene = Any
type MrmlNode = Any
type VolumeNode = Any
type SegmentationNode = Any
type VtkObject = Any
type QtObject = Any
