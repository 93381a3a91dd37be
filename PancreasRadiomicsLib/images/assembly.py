"""Build a `Case` from images and masks in memory, and reject what cannot be measured."""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import date

import numpy as np

from ..errors import InputError
from ..notes import Note
from .case import Case, CasePhase, compute_required_box
from .case_inputs import (
    CaseInputs,
    ImageCrop,
    LesionContext,
    RoleMasks,
    check_mask_is_inside,
    get_reader_hash_name,
    get_reader_prefix,
    select_protocol_masks,
)
from .geometry import Array, Grid, Patch, Volume
from .lesions import describe_lesions, get_lesion_regions, select_default_lesions
from .limits import check_grid, check_orthogonal
from .mask_shape import MaskShape
from .masks import MappedMask, compute_bounding_grid, map_mask_to_grid, merge_patches
from .phases import (
    make_missing_image_error,
    normalize_phase_keys,
    prefix_name,
    select_mask_phase,
    select_protocol_images,
    select_reference_phase,
)
from .quality.anatomy import check_lesion_roles, clean_gland
from .quality.checks import check_acquisition, check_phase_alignment, get_pixel_and_slice_mm

#: Without a CT the grid has no natural edge, so it gets this margin for perturbations that dilate a mask.
_MASK_ONLY_MARGIN_MM = 20.0


def assemble_case(inputs: CaseInputs) -> Case:
    """Map every mask onto its phase's grid, check it, list the lesions, and crop each CT.

    Raises
    ------
    InputError
        If a required mask is missing or empty, a mask is outside the image, or the CT has NaN near a mask.
    """
    return _CaseBuilder(inputs).build()


class _CaseBuilder:
    """The steps of `assemble_case`, and the notes that they collect."""

    def __init__(self, inputs: CaseInputs) -> None:
        self.inputs = inputs
        self.protocol = inputs.protocol
        self.notes = list(inputs.notes)
        #: For each reader, the masks by phase and role.
        self.readers = [
            select_protocol_masks(masks, self.protocol, get_reader_prefix(index))
            if masks or not index
            else {}
            for index, masks in enumerate((inputs.masks, *inputs.other_readers))
        ]
        if self.protocol.requires_image:
            self.images = select_protocol_images(inputs.images, self.protocol)
        else:
            self.images = self._make_mask_only_images()
        #: For each phase key, the mask of each lesion segment by its number.
        self.lesion_segments: dict[str, dict[int, Patch]] = {}
        self._pancreas_shapes: dict[str, MaskShape] = {}
        #: Phases often share their masks and their grid.
        self._mapped_masks: dict[tuple[Volume, Grid], MappedMask] = {}

    def build(self) -> Case:
        # The loader has checked the grids of the CTs, before reading from them.
        for key, image in () if self.protocol.requires_image else self.images.items():
            description = prefix_name("segmentation", key)
            check_grid(image.grid, description)
            check_orthogonal(image.grid, description)
        phases = {key: self._build_phase(key) for key in self.images}
        hashes = dict(self.inputs.input_hashes)
        for key, phase in phases.items():
            hashes |= _compute_voxel_digests(key, phase, self.inputs.input_hashes)
        phases = {key: self._check_anatomy(key, phases) for key in phases}
        for key in self.protocol.phase_keys:
            if key not in phases:
                message = f"No {key} image was given, so the {key} columns are empty."
                self.notes.append(Note("phase_missing", message, phase=key))
        scan_date = date.fromisoformat(self.inputs.scan_date) if self.inputs.scan_date else None
        notes = tuple(dict.fromkeys(self.notes))
        case = Case(phases, notes, self._collect_acquisition(), hashes, scan_date=scan_date)
        if not get_lesion_regions(self.protocol):
            return case
        reference_key = self._get_reference_key(select_reference_phase("", phases))
        segments = {reference_key: self.lesion_segments[reference_key], **self.lesion_segments}
        case = describe_lesions(case, segments, self._measure_pancreas(reference_key, phases[reference_key]))
        return select_default_lesions(case, self.protocol)

    def _make_mask_only_images(self) -> dict[str, ImageCrop]:
        """Substitute the masks' lattice for the CT's. Only a full-image resampling grid needs its extent."""
        input_images = normalize_phase_keys(self.inputs.images)
        images = {}
        for key in self.protocol.phase_keys:
            image = (
                input_images[select_mask_phase(key, input_images, self.protocol)] if input_images else None
            )
            if image is None or self.protocol.preprocessing.grid == "region":
                masks = [
                    mask
                    for reader in filter(None, self.readers)
                    for mask in reader[select_mask_phase(key, reader, self.protocol)].values()
                    if mask.array.size
                ]
                grid = compute_bounding_grid(masks, _MASK_ONLY_MARGIN_MM + self.protocol.max_rim_mm)
            else:
                grid = image.grid
            images[key] = ImageCrop(grid, None, image.acquisition if image else {})
        return images

    def _get_reference_key(self, key: str) -> str:
        """Return the phase key on which the first reader's masks for `key` were segmented."""
        return select_reference_phase(select_mask_phase(key, self.readers[0], self.protocol), self.images)

    def _get_lesion_context(self, key: str) -> LesionContext:
        mask_phase = select_mask_phase(key, self.readers[0], self.protocol)
        return self.inputs.lesion_contexts.get(mask_phase, LesionContext())

    def _build_phase(self, key: str) -> CasePhase:
        image = self.images[key]
        context = self._get_lesion_context(key)
        # The lesion segments are transferred with the first reader's masks, so that they move alike.
        segment_masks = {str(index): mask for index, mask in enumerate(context.segment_masks)}
        readers = [self._transfer_masks(key, self.readers[0], segment_masks)]
        readers += [self._transfer_masks(key, masks, {}) if masks else {} for masks in self.readers[1:]]
        segment_patches = [map_mask_to_grid(readers[0].pop(name), image.grid).mask for name in segment_masks]
        mapped_readers = [
            {
                role: self._map_mask(mask, key, prefix_name(role, get_reader_prefix(index)))
                for role, mask in masks.items()
            }
            for index, masks in enumerate(readers)
        ]
        if not segment_patches and "lesion" in mapped_readers[0]:
            segment_patches = [mapped_readers[0]["lesion"]]
        self.lesion_segments[key] = dict(zip(context.segment_numbers, segment_patches, strict=False))
        patch = None
        if self.protocol.requires_image:
            patch = self._crop_image(key, [mask for masks in readers for mask in masks.values()])
            if patch.array.dtype.kind == "f" and not np.isfinite(patch.array).all():
                all_masks = merge_patches(mask for masks in mapped_readers for mask in masks.values())
                margin = self.protocol.get_margin_voxels(image.grid.spacing_mm)
                patch, note = _replace_nonfinite(patch, all_masks, margin, key)
                self.notes.append(note)
        self.notes += check_acquisition(image.grid, self.protocol, key)
        return CasePhase(image.grid, patch, mapped_readers[0], tuple(mapped_readers[1:]))

    def _transfer_masks(
        self, key: str, reader: Mapping[str, RoleMasks], extra_masks: Mapping[str, Volume]
    ) -> dict[str, Volume]:
        """Return a reader's masks for a phase: its own, or another phase's after any registration."""
        phases = self.protocol.phases
        mask_phase = select_mask_phase(key, reader, self.protocol)
        reference_key = select_reference_phase(mask_phase, self.images)
        masks = {**reader[mask_phase], **extra_masks}
        if not key and mask_phase and phases and mask_phase not in phases:
            self.notes.append(Note("carried", f"The {mask_phase} masks were used on the {phases[0]} image."))
        if key in (mask_phase, reference_key) or not self.protocol.requires_image:
            return masks
        if self.protocol.preprocessing.align_phases == "rigid":
            from .registration import align_masks

            crops = {phase: self._crop_image(phase, masks.values()) for phase in (reference_key, key)}
            source, target = (
                Volume(crop.array, self.images[phase].grid.crop(crop.box)) for phase, crop in crops.items()
            )
            masks, note = align_masks(masks, source, target, reference_key, key)
        else:
            message = f"The masks were transferred to the {key} phase by position, without registration."
            note = Note("carried", message, "info", key)
        self.notes.append(note)
        return masks

    def _crop_image(self, key: str, masks: Iterable[Volume]) -> Patch:
        image = self.images[key]
        if image.patch is None:
            raise make_missing_image_error(self.protocol)
        if self.protocol.preprocessing.align_phases == "none":  # The masks are where the loader found them.
            return image.patch
        return image.patch.crop(compute_required_box(image.grid, masks, self.protocol))

    def _map_mask(self, mask: Volume, key: str, name: str) -> Patch:
        grid = self.images[key].grid
        if (mask, grid) not in self._mapped_masks:
            mapped = map_mask_to_grid(mask, grid)
            # A contiguous mask is its own region, so the checks and the features share its components.
            contiguous = Patch(np.ascontiguousarray(mapped.mask.array), mapped.mask.start)
            self._mapped_masks[mask, grid] = mapped._replace(mask=contiguous)
        patch, fraction_outside, resampled = self._mapped_masks[mask, grid]
        image_name = prefix_name("image", key)
        check_mask_is_inside(fraction_outside, name, image_name)
        if mask.array.size and not patch.array.size:
            raise InputError(
                f"The {name} mask is smaller than a voxel of the {image_name}",
                code="mask_empty",
                remedy="segment it on that image",
                parameter="segmentation",
            )
        if fraction_outside:
            percentage = f"{100 * fraction_outside:.2g}%"
            message = f"{percentage} of the {name} mask lies outside the {image_name} and was cut off."
            self.notes.append(Note("mask_clipped", message, phase=key))
        if resampled:
            message = (
                f"The {name} mask is on another grid than the {image_name}, and was resampled onto it by "
                "position (nearest neighbour)."
            )
            self.notes.append(Note("mask_resampled", message, "info", key))
        return patch

    def _check_anatomy(self, key: str, phases: Mapping[str, CasePhase]) -> CasePhase:
        """Return the phase without stray fragments. Masks that several phases share get their notes once."""
        reference_key = self._get_reference_key(key)
        mask_phase = select_mask_phase(key, self.readers[0], self.protocol)
        # Notes on shared masks apply to every phase.
        note_phase = key if len(self.readers[0]) > 1 else ""
        phase, notes = clean_gland(phases[key], self.protocol, note_phase)
        is_transferred = key not in (reference_key, mask_phase)
        if note_phase or not is_transferred:
            self.notes += notes
            if "lesion" in phase.masks:
                self.notes += check_lesion_roles(
                    phase, self._measure_pancreas(key, phase), self.protocol, note_phase
                )
        if is_transferred and self.protocol.preprocessing.align_phases == "none":
            self.notes += check_phase_alignment(phases[reference_key], phase, reference_key, key)
        return phase

    def _measure_pancreas(self, key: str, phase: CasePhase) -> MaskShape | None:
        if key not in self._pancreas_shapes:
            landmark = self._get_lesion_context(key).pancreas
            if "pancreas" in phase.masks and phase.masks["pancreas"].array.size:
                self._pancreas_shapes[key] = MaskShape(phase.masks["pancreas"], phase.grid)
            elif landmark is not None and landmark.array.size:
                self._pancreas_shapes[key] = MaskShape(Patch(landmark.array), landmark.grid)
        return self._pancreas_shapes.get(key)

    def _collect_acquisition(self) -> dict[str, str | float]:
        acquisition: dict[str, str | float] = {}
        for key, image in self.images.items():
            pixel_mm, slice_mm = get_pixel_and_slice_mm(image.grid)
            for name, value in {**image.acquisition, "pixel_mm": pixel_mm, "slice_mm": slice_mm}.items():
                acquisition["_".join(filter(None, ("acq", key, name.removeprefix("acq_"))))] = value
        return acquisition


def _replace_nonfinite(image: Patch, masks: Patch, margin_voxels: Array, key: str) -> tuple[Patch, Note]:
    """Reject NaN that a feature could read. Replace the rest, which a recursive filter would propagate."""
    from scipy.ndimage import maximum_filter

    nonfinite = Patch(~np.isfinite(image.array), image.start)
    image_name = prefix_name("image", key)
    box = masks.box.pad(margin_voxels)
    dilated = Patch(maximum_filter(masks.take(box), size=2 * margin_voxels + 1, mode="constant"), box.start)
    for location, mask in (("in the region", masks), ("next to the region", dilated)):
        if count := np.count_nonzero(nonfinite.take(mask.box) & mask.array):
            raise InputError(
                f"The {image_name} has NaN or infinite values {location} ({count:,} of its voxels)",
                code="nonfinite_image",
                remedy="use the original CT, not a masked or processed copy",
                parameter="image",
            )
    median = np.median(image.take(masks.box)[masks.array])
    message = (
        f"The {image_name} has NaN or infinite values away from the region, which were set to its median."
    )
    return Patch(np.where(nonfinite.array, median, image.array), image.start), Note(
        "nan_filled", message, "info", key
    )


def _compute_voxel_digests(key: str, phase: CasePhase, file_digests: Mapping[str, str]) -> dict[str, str]:
    """Digest the inputs that are not single files: the masks, and the CT's voxels inside them."""
    suffix = f"_{key}" if key else ""
    digests = {}
    if phase.image is not None and f"image{suffix}" not in file_digests:
        voxels = (phase.image.take(mask.box)[mask.array].tobytes() for mask in phase.masks.values())
        digests[f"image{suffix}_voxels"] = hashlib.sha256(b"".join(voxels)).hexdigest()
    for index, masks in enumerate((phase.masks, *phase.other_readers)):
        name = get_reader_hash_name(index)
        if masks and not any(file_name.startswith(name) for file_name in file_digests):
            digest = hashlib.sha256()
            for role, mask in masks.items():
                digest.update(f"{role}{mask.box}".encode() + np.packbits(mask.array).tobytes())
            digests[f"{name}{suffix}_voxels"] = digest.hexdigest()
    return digests
