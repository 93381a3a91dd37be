"""Label maps of solids whose sizes are known exactly. Triples are (z, y, x) in mm from the map's centre."""

import numpy as np
import SimpleITK as sitk

LABELS = {"pancreas": 4, "lesion": 1, "duct": 5, "bile_duct": 6, "nodule": 7}


def make_tube(diameter, start, end):
    start = np.array(start, float)
    axis = np.subtract(end, start)
    length = np.linalg.norm(axis)

    def is_inside(*position):
        offsets = [value - first for value, first in zip(position, start, strict=True)]
        along = sum(value * step / length for value, step in zip(offsets, axis, strict=True))
        across = sum(value**2 for value in offsets) - along**2
        return (across <= diameter**2 / 4) & (along >= 0) & (along <= length)

    return is_inside


def make_ellipsoid(diameters, centre=(0, 0, 0)):
    sizes = np.broadcast_to(diameters, 3)
    return lambda *position: (
        sum(
            (2 * (value - middle) / size) ** 2
            for value, middle, size in zip(position, centre, sizes, strict=True)
        )
        <= 1
    )


def rasterize_solids(*solids, spacing=(1, 0.75, 0.75), size=(70, 70, 170), offset=(0.31, 0.17, 0.23)):
    """Paint (role, solid) pairs in order. `offset` is in voxels."""
    axes = [
        (np.arange(-(count := int(extent / step / 2)), count + 1) + shift) * step
        for extent, step, shift in zip(size, spacing, offset, strict=True)
    ]
    labels = np.zeros([len(axis) for axis in axes], np.uint8)
    for role, solid in solids:
        labels[solid(*np.ix_(*axes))] = LABELS[role]
    image = sitk.GetImageFromArray(labels)
    image.SetSpacing([float(step) for step in spacing[::-1]])
    return image


def get_role_labels(*names):
    return {name: LABELS[name] for name in names}


PANORAMA_ROLES = get_role_labels("pancreas", "lesion", "duct", "bile_duct")
