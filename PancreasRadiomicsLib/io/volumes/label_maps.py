"""Label maps and Slicer's layered `.seg.nrrd`, as segments."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...errors import InputError, Parameter
from ...images.geometry import Array, Grid, Patch, Volume
from ...images.limits import MAX_LABELS
from ...images.masks import map_mask_to_grid, merge_patches, to_mask_volume
from ...images.segments.selection import Segment
from ..gantry_tilt import TiltCorrection
from ..read_errors import make_swapped_inputs_error
from ..sources import SegmentationSource
from .reader import VolumeSource

#: A map with more distinct values than this, which change between most neighbours, is an image.
_MAX_NOISY_LABEL_COUNT = 24
#: Single-precision scaling leaves labels such as 1.00000006.
_ROUNDING_TOLERANCE = 1e-3
#: The table of names that TotalSegmentator and Connectome Workbench put in a NIfTI extension.
_NIFTI_LABEL = re.compile(r'<Label Key="(\d{1,9})"[^<>]{0,300}>(?:<!\[CDATA\[)?([^<>\]]{1,200})')


class _LabelPatch(NamedTuple):
    """The bounding box of the labelled voxels in one layer of one slab."""

    layer: int
    labels: frozenset[int]
    patch: Patch


def read_label_map(
    volume: VolumeSource, description: str, label_channel: int | None = None
) -> SegmentationSource:
    """List the segments of a label map, keeping in memory only the boxes around its labelled voxels.

    `label_channel` restricts the result to one layer.
    """
    named_entries = list(_iter_named_segments(volume, description))
    layers = _select_layers(volume, description, label_channel, has_names=bool(named_entries))
    patches = [
        patch
        for first_slice, slab in volume.iter_slabs(0, volume.grid.shape[0])
        for patch in _iter_label_patches(first_slice, slab, layers, volume.quantization_step, description)
    ]
    unnamed_keys = {(patch.layer, label) for patch in patches for label in patch.labels}
    unnamed_keys -= {(layer, segment.label) for layer, segment in named_entries}
    entries = [entry for entry in named_entries if label_channel in (None, entry[0])]
    entries += [(layer, Segment(label=label)) for layer, label in sorted(unnamed_keys)]
    if len(entries) > MAX_LABELS:
        raise InputError(
            f"The {description} has {len(entries):,} labels, which exceeds the limit of {MAX_LABELS:,}",
            code="limit_exceeded",
            remedy="keep only the labels to measure, and check that it is not an image",
        )
    correction = TiltCorrection.from_sheared_grid(volume.grid)

    def read_mask(index: int, image_grid: Grid | None) -> Volume:
        layer, segment = entries[index]
        parts = (
            Patch(part.patch.array == segment.label, part.patch.start).crop_to_nonzero()
            for part in patches
            if part.layer == layer and segment.label in part.labels
        )
        mask = to_mask_volume(merge_patches(parts), volume.grid)
        if correction and image_grid is None:
            return to_mask_volume(map_mask_to_grid(mask, correction.grid).mask, correction.grid)
        return mask

    return SegmentationSource(
        [segment for _, segment in entries],
        read_mask,
        correction.grid if correction else volume.grid,
        volume.file,
        description=description,
        has_default_geometry=volume.has_default_geometry,
    )


def _select_layers(
    volume: VolumeSource, description: str, label_channel: int | None, has_names: bool
) -> range:
    if label_channel is None and volume.layer_count > 1 and not has_names:
        raise InputError(
            f"The {description} has {volume.layer_count} values in each voxel but no segment names",
            code="ambiguous_layer",
            remedy=("choose a layer with ", Parameter("label_channel"), ", or save it as a .seg.nrrd file"),
            parameter="label_channel",
        )
    if label_channel is None:
        return range(volume.layer_count)
    if label_channel not in range(volume.layer_count):
        raise InputError(
            f"The {description} has no layer {label_channel}",
            code="invalid_value",
            remedy=("give ", Parameter("label_channel"), f" a value from 0 to {volume.layer_count - 1}"),
            parameter="label_channel",
            value=label_channel,
        )
    return range(label_channel, label_channel + 1)


def _iter_named_segments(volume: VolumeSource, description: str) -> Iterator[tuple[int, Segment]]:
    """Yield the layer and the description of each segment that the header lists."""
    for label, name in _NIFTI_LABEL.findall(volume.metadata.get("extensions", "")):
        if int(label):
            yield 0, Segment(name.strip(), int(label))
    seen_keys = set()
    is_placeholder = max(volume.grid.shape) == 1  # Slicer saves an empty segmentation as a single voxel.
    for number, fields in sorted(_group_fields_by_segment(volume.metadata).items()):
        # Before Slicer 4.11, each segment had its own layer, and neither field was written.
        key_text = f"{fields.get('Layer', str(number)).strip()} {fields.get('LabelValue', '1').strip()}"
        match = re.fullmatch(r"([0-9]{1,9}) 0*([1-9][0-9]{0,8})", key_text)
        key = (int(match[1]), int(match[2])) if match else None
        if key is None or key in seen_keys or (key[0] >= volume.layer_count and not is_placeholder):
            raise InputError(
                f"The {description} has an invalid or duplicate Layer or LabelValue for segment {number + 1}",
                code="invalid_header",
                remedy="open it in Slicer and save it again as a .seg.nrrd file",
            )
        seen_keys.add(key)
        terminology = re.search(r"TerminologyEntry:([^|]*)", fields.get("Tags", ""))
        name = fields.get("Name", "").strip()
        yield key[0], Segment(name, key[1], terminology[1] if terminology else "", fields.get("ID", ""))


def _group_fields_by_segment(metadata: Mapping[str, str]) -> dict[int, dict[str, str]]:
    segments: dict[int, dict[str, str]] = {}
    for key, value in metadata.items():
        if match := re.fullmatch(r"Segment(\d{1,9})_(\w+)", key):
            segments.setdefault(int(match[1]), {})[match[2]] = value
    return segments


def _iter_label_patches(
    first_slice: int, slab: Array, layers: range, quantization_step: float, description: str
) -> Iterator[_LabelPatch]:
    # The maximum byte shows whether there is a non-zero voxel, many times faster than `any` does.
    slices = slab.reshape(len(slab), -1).view(np.uint8).max(axis=1).nonzero()[0]
    if not slices.size:
        return
    slab = slab[slices[0] : slices[-1] + 1]
    projection = slab.view(np.uint8).max(axis=0)
    rows = projection.reshape(len(projection), -1).max(axis=1).nonzero()[0]
    columns = projection.max(axis=0).nonzero()[0]
    start = (first_slice + int(slices[0]), int(rows[0]), int(columns[0]))
    for layer in layers:
        array = np.ascontiguousarray(slab[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1, layer])
        if labels := _list_labels(array.ravel(), quantization_step, description):
            array = np.rint(array) if array.dtype.kind == "f" else array
            yield _LabelPatch(
                layer, labels, Patch(array.astype(np.min_scalar_type(max(labels)), copy=False), start)
            )


def _list_labels(voxels: Array, quantization_step: float, description: str) -> frozenset[int]:
    """Return the non-zero labels. Only the voxels that differ from their predecessor are sorted."""
    if voxels.dtype.kind == "u" and (maximum := int(voxels.max())) <= 1:
        return frozenset([1] * maximum)
    changes = voxels[1:][voxels[1:] != voxels[:-1]]
    values = np.unique(np.append(changes, voxels[0])).astype(float)
    remedy = "save it as a label map of positive integers, with 0 for the background"
    if not np.isfinite(values).all():
        raise InputError(
            f"The {description} has NaN or infinite values", code="invalid_labels", remedy=remedy
        )
    labels = np.rint(values)
    if labels[0] < -100 or (labels[0] < 0 and len(labels) > _MAX_NOISY_LABEL_COUNT):
        raise make_swapped_inputs_error(description, f"has values down to {labels[0]:.0f}")
    if min(labels[-1], len(labels)) > _MAX_NOISY_LABEL_COUNT and len(changes) > 0.6 * len(voxels):
        raise make_swapped_inputs_error(description, "has grey values")
    if np.abs(values - labels).max() >= _get_label_tolerance(quantization_step):
        raise InputError(
            f"The {description} has fractional values, as a smoothed mask or a probability map does",
            code="fractional_labels",
            remedy=f"threshold it, and {remedy}",
        )
    if labels[0] < 0 or labels[-1] >= 2**32:
        invalid_label = labels[0] if labels[0] < 0 else labels[-1]
        raise InputError(
            f"The {description} has the label {invalid_label:.0f}", code="invalid_labels", remedy=remedy
        )
    return frozenset(map(int, labels.tolist())) - {0}


def _get_label_tolerance(quantization_step: float) -> float:
    """Return how far from an integer a label can be after it was stored with a scale factor.

    Rounding errs by half a step. Truncation errs by a whole step, which is accepted only for fine steps.
    """
    if quantization_step >= 0.9:
        return _ROUNDING_TOLERANCE
    return max(quantization_step / 2, min(quantization_step, 0.02)) + _ROUNDING_TOLERANCE
