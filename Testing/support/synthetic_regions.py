"""Small synthetic regions, and their extraction through the public interface."""

import numpy as np
import SimpleITK as sitk
from hypothesis import strategies as st
from scipy import ndimage

import PancreasRadiomicsLib as pr


def make_image(array, spacing_mm=(1.0, 1.0, 1.0)):
    """Make an LPS image of a slice or a volume. `spacing_mm` is in array order."""
    array = np.array(array, ndmin=3)
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(spacing_mm[::-1])
    return image


def make_lesion_protocol(*class_names, filters=({"type": "original"},), **settings):
    """Make a protocol of the default features of `class_names` on the lesion, with all its components."""
    feature_set = {"regions": ["lesion"], "classes": dict.fromkeys(class_names, ()), "filters": list(filters)}
    content = {"features": [feature_set], "required_roles": ["lesion"], "lesions": "union", **settings}
    return pr.Protocol.from_dict(content)


def extract_lesion_features(image, mask, protocol, spacing_mm=(1.0, 1.0, 1.0)):
    """Extract the features of arrays, with `mask` as the lesion."""
    return pr.extract(make_image(image, spacing_mm), {"lesion": make_image(mask, spacing_mm)}, protocol)


def extract_class_features(image, mask, class_name, spacing_mm=(1.0, 1.0, 1.0), **settings):
    """Return one class's values, and the reasons of those that are undefined, by feature name."""
    features = extract_lesion_features(image, mask, make_lesion_protocol(class_name, **settings), spacing_mm)
    values = {column.rpartition("_")[2]: value for column, value in features.items()}
    return values, {column.rpartition("_")[2]: reason for column, reason in features.reasons.items()}


@st.composite
def generate_regions(draw, depth=4, side=26):
    """Generate an image and a mask, from speckle to solid, with holes, ties and voxels on the edge."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = (rng.integers(1, depth + 1), *rng.integers(side // 2, side + 1, 2))
    field = ndimage.gaussian_filter(rng.normal(size=shape), draw(st.sampled_from([4, 2, 0.5])))
    mask = field >= np.quantile(field, draw(st.sampled_from([0.2, 0.02, 0.0, 0.6])))
    noise = ndimage.gaussian_filter(rng.normal(size=shape), draw(st.sampled_from([0, 1])))
    image = 40 + noise / noise.std() * draw(st.sampled_from([30, 2, 0.4]))
    return np.round(image).astype(np.int16), mask
