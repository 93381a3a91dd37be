"""The reasons for which features of this package are undefined."""

from ...results import Undefined

NONFINITE_NEIGHBOURS = Undefined("nonfinite_image", "the image has non-finite values next to the region")
CONSTANT_PATTERNS = Undefined(
    "constant_intensity", "the local binary patterns have zero variance on every slice"
)
NO_GRADIENT_PAIRS = Undefined(
    "constant_intensity", "no two adjacent pixels of the region both have a non-zero gradient"
)
PARALLEL_GRADIENTS = Undefined("zero_denominator", "on each slice, every gradient falls into one angle bin")
NO_RIF_INTERIOR = Undefined(
    "region_too_small", "the region is too small to have pixels inside the RiF boundary"
)
NO_RIF_BOUNDARY = Undefined("not_applicable", "the RiF boundary is narrower than a voxel")
NO_RIF_COMPONENT = Undefined("zero_denominator", "no marked voxel lies inside the RiF boundary")
EMPTY_REGION = Undefined("region_empty", "the region is empty")
GLAND_TOO_SHORT = Undefined("region_too_small", "the region is under 20 mm long")
DUCT_NOT_SEGMENTED = Undefined("region_missing", "the duct was neither segmented nor declared not visible")
