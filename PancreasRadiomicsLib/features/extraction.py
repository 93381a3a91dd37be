"""Extract a case's features under a protocol: once, or under many variants that share their work."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..images.case import Case, CasePhase
from ..images.geometry import Patch
from ..images.phases import prefix_name
from ..images.quality.checks import check_region
from ..images.regions import build_region_mask, get_missing_role
from ..notes import Note
from ..protocol.catalogue import get_feature_class
from ..protocol.settings import FeatureSet, Protocol
from ..results import Features, ProgressCallback, Undefined
from .kernels.compile_pool import compile_in_background
from .kernels.threads import Job
from .preprocessing import get_variant_masks, prepare_mask, standardise_phase
from .region_cache import RegionCache
from .region_extraction import RegionResult, extract_region, get_class_function
from .sample import FeatureValues
from .variant import MaskPerturbation, Variant

#: With fewer occupied grey levels than this, texture features carry little information.
MIN_OCCUPIED_LEVELS = 8
_NONFINITE_VALUE = Undefined("zero_denominator", "its formula is undefined here")

#: The result of each (phase, region). It is `Undefined` if the region is not segmented.
type _CaseResults = dict[tuple[str, str], RegionResult | Undefined]


def extract_case(case: Case, protocol: Protocol, progress: ProgressCallback | None = None) -> Features:
    """Compute a case's features. An undefined feature is NaN, with its reason in `reasons`."""
    return extract_variants(case, protocol, [Variant()], progress)[0]


def extract_variants(
    case: Case, protocol: Protocol, variants: Sequence[Variant], progress: ProgressCallback | None = None
) -> list[Features]:
    """Compute a case's features under each variant. Variants that differ only in bin width share images."""
    variants = [_normalise_variant(variant, protocol) for variant in variants]
    groups: dict[Variant, list[Variant]] = defaultdict(list)
    for variant in dict.fromkeys(variants):
        groups[replace(variant, bin_width=None)].append(variant)
    results: dict[Variant, _CaseResults] = {variant: {} for variant in variants}
    notes = list(case.notes)
    completed_steps = 0
    total_steps = len(groups) * sum(len(protocol.group_sets_by_region(phase)) for phase in case.phases)
    with compile_in_background(partial(list_warm_up_tasks, protocol)):
        for phase, case_phase in case.phases.items():
            extraction = _PhaseExtraction(phase, case_phase, protocol)
            for region in protocol.group_sets_by_region(phase):
                cache = RegionCache(protocol)
                for shared_variant, members in sorted(
                    groups.items(), key=lambda item: _get_sharing_order(item[0])
                ):
                    if progress:
                        progress(completed_steps, total_steps, f"{phase} {region}".strip())
                    bin_widths = [member.bin_width for member in members]
                    region_results = extraction.extract(region, shared_variant, bin_widths, cache)
                    for member, result in zip(members, region_results, strict=True):
                        results[member][phase, region] = result
                    completed_steps += 1
                notes += extraction.get_notes(region)
    if progress:
        progress(total_steps, total_steps, "")
    features = {variant: _collect_features(case, protocol, results[variant], notes) for variant in results}
    return [features[variant] for variant in variants]


def list_warm_up_tasks(protocol: Protocol) -> list[str]:
    """List the tasks of `features.warm_up` that compile the protocol's kernels, in the order of their use."""
    tasks = ["resample:bspline"] if protocol.preprocessing.spacing_mm and protocol.requires_image else []
    filter_types = dict.fromkeys(
        settings.type for settings in protocol.filters if settings.type != "original"
    )
    image_classes = [name for name in protocol.class_names if get_feature_class(name).input == "image"]
    tasks += [f"class:{name}" for name in protocol.class_names if name not in image_classes]
    tasks += [f"filter:{filter_type}" for filter_type in filter_types]
    return tasks + [f"class:{name}" for name in image_classes]


class _PhaseExtraction:
    """One standardised phase, with the masks and results that its regions and variants share."""

    def __init__(self, phase: str, case_phase: CasePhase, protocol: Protocol) -> None:
        self._phase = phase
        self._protocol = protocol
        self._original = case_phase
        self._standardised = standardise_phase(case_phase, protocol)
        self._feature_sets = protocol.group_sets_by_region(phase)
        self._role_masks: dict[MaskPerturbation | None, Mapping[str, Patch]] = {
            None: self._standardised.masks
        }
        self._region_masks = {
            region: build_region_mask(region, self._standardised.masks, self._standardised.grid)
            for region in self._feature_sets
        }
        self._mask_values: dict[
            tuple[str, MaskPerturbation | None], dict[tuple[str, str], FeatureValues]
        ] = {}
        self._notes: dict[str, list[Note]] = {}

    def get_notes(self, region: str) -> list[Note]:
        """Return the region's quality notes, which describe the intensities before normalisation."""
        if region not in self._notes:
            case_phase = self._standardised
            mask = self._region_masks[region]
            if self._protocol.preprocessing.normalize:
                case_phase = self._original
                mask = build_region_mask(region, case_phase.masks, case_phase.grid)
            notes = (
                [] if mask is None else check_region(case_phase, region, mask, self._protocol, self._phase)
            )
            self._notes[region] = notes
        return self._notes[region]

    def extract(
        self, region: str, variant: Variant, bin_widths: Sequence[float | None], cache: RegionCache
    ) -> Sequence[RegionResult | Undefined]:
        """Return the region's result under `variant`, for each bin width."""
        if variant.perturb_masks not in self._role_masks:
            self._role_masks[variant.perturb_masks] = get_variant_masks(
                self._standardised, variant, self._phase
            )
        original_mask = mask = self._region_masks[region]
        if variant.perturb_masks:
            mask = build_region_mask(region, self._role_masks[variant.perturb_masks], self._standardised.grid)
        if mask is None or original_mask is None:
            masks = self._role_masks[None if original_mask is None else variant.perturb_masks]
            message = f"no segment has the role '{get_missing_role(region, masks)}'"
            return [Undefined("region_missing", message)] * len(bin_widths)
        feature_sets = self._feature_sets[region]
        results = [RegionResult() for _ in bin_widths]
        get_mask_values = partial(self._get_mask_values, region, feature_sets, variant.perturb_masks)
        if any(feature_set.get_classes_by_input("image", "mask", "prepared") for feature_set in feature_sets):
            prepared = prepare_mask(
                self._standardised, original_mask, mask, self._protocol, variant, self._phase, cache=cache
            )
            if isinstance(prepared, Undefined):
                keys = [key[2:] for key in self._protocol.column_groups if key[:2] == (self._phase, region)]
                results = [RegionResult(dict.fromkeys(keys, prepared)) for _ in bin_widths]
            else:
                concurrent_jobs: list[Job] = [get_mask_values, partial(self.get_notes, region)]
                layout = cache.get_layout(prepared.mask)
                results = extract_region(
                    prepared, layout, feature_sets, self._protocol, bin_widths, concurrent_jobs
                )
        for result in results:
            result.values.update(get_mask_values())
        return results

    def _get_mask_values(
        self, region: str, feature_sets: Sequence[FeatureSet], perturbation: MaskPerturbation | None
    ) -> dict[tuple[str, str], FeatureValues]:
        """Return the `outlines` classes, which only a mask perturbation changes."""
        if (region, perturbation) not in self._mask_values:
            values = self._mask_values[region, perturbation] = {}
            for feature_set in feature_sets:
                for name in feature_set.get_classes_by_input("outlines"):
                    values["original", name] = get_class_function(name)(
                        self._get_lps_phase(perturbation), region
                    )
        return self._mask_values[region, perturbation]

    def _get_lps_phase(self, perturbation: MaskPerturbation | None) -> CasePhase:
        case_phase = self._standardised
        if perturbation:
            case_phase = replace(case_phase, masks=self._role_masks[perturbation])
        return case_phase if self._protocol.preprocessing.orientation == "lps" else case_phase.to_lps_order()


def _get_sharing_order(variant: Variant) -> tuple[object, ...]:
    """Return a sort key that puts variants together if they are likely to share a grid and a mask."""
    return (
        variant.spacing_mm or (),
        bool(variant.perturb_masks),
        bool(variant.rotation_degrees),
        any(variant.shift_voxels),
    )


def _normalise_variant(variant: Variant, protocol: Protocol) -> Variant:
    """Clear the fields that repeat the protocol's own settings, so that equal extractions compare equal."""
    textures = map(protocol.get_texture, protocol.features)
    if all(texture.bin_count is None and texture.bin_width == variant.bin_width for texture in textures):
        variant = replace(variant, bin_width=None)
    if variant.spacing_mm and variant.spacing_mm == protocol.preprocessing.spacing_mm:
        variant = replace(variant, spacing_mm=None)
    return variant


def _collect_features(case: Case, protocol: Protocol, results: _CaseResults, notes: list[Note]) -> Features:
    names: list[str] = []
    values: list[Any] = []
    for (phase, region, image_name, class_name), columns in protocol.column_groups.items():
        result = results.get((phase, region)) or Undefined(
            "phase_missing", f"the {phase} phase was not given"
        )
        if isinstance(result, Undefined) and protocol.label is not None:
            continue
        class_values = result if isinstance(result, Undefined) else result.values[image_name, class_name]
        names += columns.values()
        if isinstance(class_values, Undefined):
            values += [class_values] * len(columns)
        else:
            values += map(class_values.__getitem__, columns)
    undefined: dict[str, Undefined] = {}
    if set(map(type, values)) != {float} or not math.isfinite(sum(values)):
        for index, (name, value) in enumerate(zip(names, values, strict=True)):
            if isinstance(value, Undefined) or not math.isfinite(value):
                undefined[name] = value if isinstance(value, Undefined) else _NONFINITE_VALUE
            values[index] = math.nan if name in undefined else float(value)
    numbers = dict(zip(names, values, strict=True))
    return Features(
        numbers,
        protocol,
        reasons={name: reason.message for name, reason in undefined.items()},
        reason_codes={name: reason.code for name, reason in undefined.items()},
        notes=(*notes, *_iter_grey_level_notes(results)),
        acquisition=case.acquisition,
        input_hashes=case.input_hashes,
        lesions=case.lesions,
        lesion_columns=case.lesion_columns,
    )


def _iter_grey_level_notes(results: _CaseResults) -> Iterator[Note]:
    for (phase, region), result in results.items():
        if isinstance(result, Undefined) or (level_count := result.occupied_level_count) is None:
            continue
        statement = (
            f"The {prefix_name(region, phase)} occupies {level_count} grey level{'s' * (level_count > 1)}"
        )
        if level_count < MIN_OCCUPIED_LEVELS:
            message = (
                f"{statement}, so its texture features carry little information: consider a narrower bin."
            )
            yield Note("few_grey_levels", message, "warning", phase, (region,))
        else:
            yield Note("grey_levels", f"{statement}.", "info", phase, (region,))
