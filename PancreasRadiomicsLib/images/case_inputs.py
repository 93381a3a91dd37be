"""The in-memory inputs of a case, before their masks are mapped onto the images."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import InputError, Parameter
from ..notes import Note
from ..protocol.settings import Protocol
from ..roles import parse_region
from .geometry import Grid, Patch, Volume
from .masks import crop_mask
from .phases import normalize_phase_keys, prefix_name
from .segments.assignment import get_protocol_roles, parse_role

#: Boolean masks by role, each on a grid of its own. A role that is not visible has a mask of size 0.
RoleMasks = Mapping[str, Volume]

_ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
MAX_READER_COUNT = len(_ORDINALS) + 1
#: A mask with a larger fraction outside the image is rejected. A smaller one is cropped, with a note.
MAX_FRACTION_OUTSIDE = 0.01


def get_reader_prefix(reader_index: int) -> str:
    """Return the qualifier of a reader's inputs in messages: "" for index 0, then "second reader's"."""
    return f"{_ORDINALS[reader_index - 1]} reader's" if reader_index else ""


def get_reader_hash_name(reader_index: int) -> str:
    """Return the start of the keys of a reader's inputs in `Case.input_hashes`."""
    return f"{_ORDINALS[reader_index - 1]}_reader" if reader_index else "segmentation"


@dataclass(frozen=True, eq=False)
class ImageCrop:
    """The CT of one phase.

    Attributes
    ----------
    grid
        The grid of the full image.
    patch
        Its voxels, covering at least `compute_required_box`. None for a protocol that requires no CT.
    acquisition
        Scanner settings, such as `acq_kvp`; nothing that identifies the patient.
    """

    grid: Grid
    patch: Patch | None
    acquisition: Mapping[str, str | float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LesionContext:
    """What one phase's segmentation tells about its lesions, beyond the mask of the role `lesion`.

    Attributes
    ----------
    segment_numbers
        The `Lesion.segment_number` of each lesion segment.
    segment_masks
        The mask of each of those segments, if there are several.
    pancreas
        The pancreas, for locating the lesions under a protocol that does not use that role.
    """

    segment_numbers: tuple[int, ...] = (1,)
    segment_masks: tuple[Volume, ...] = ()
    pancreas: Volume | None = None


def select_protocol_masks(
    masks: Mapping[str, RoleMasks], protocol: Protocol, reader: str = ""
) -> dict[str, RoleMasks]:
    """Return the cropped masks, by phase, of the roles that `protocol` uses.

    Raises
    ------
    InputError
        If the mask of a required role is missing or empty. `reader` qualifies it in the message.
    """
    protocol_roles = get_protocol_roles(protocol)
    selected: dict[str, RoleMasks] = {}
    for phase, phase_masks in (normalize_phase_keys(masks) or {"": {}}).items():
        role_masks = {parse_role(role): mask for role, mask in phase_masks.items()}
        selected[phase] = {role: crop_mask(role_masks[role]) for role in protocol_roles if role in role_masks}
        for role in _get_required_roles(selected[phase], protocol):
            description = prefix_name(prefix_name(role, phase), reader)
            if role not in role_masks:
                raise InputError(
                    f"The protocol {protocol.name} needs the {description}, which is not among the masks "
                    f"({', '.join(role_masks) or 'there are none'})",
                    code="role_missing",
                    remedy=("segment it, or select its segment with ", Parameter("roles", key=role)),
                    parameter="roles",
                    value=role,
                )
            if not selected[phase][role].array.size:
                raise make_empty_mask_error(role, description)
    return selected


def make_empty_mask_error(role: str, description: str) -> InputError:
    return InputError(
        f"The {description} mask is empty",
        code="mask_empty",
        remedy=(f"segment the {role}, or select another segment with ", Parameter("roles", key=role)),
        parameter="roles",
        value=role,
    )


def check_mask_is_inside(fraction_outside: float, name: str, image_name: str) -> None:
    """Raise `InputError` if `fraction_outside`, of the mask called `name`, exceeds its limit."""
    if fraction_outside == 1:
        raise InputError(
            f"The {name} mask lies wholly outside the {image_name}",
            code="mask_outside_image",
            remedy="check that it was segmented on this scan, and saved with its origin and orientation",
            parameter="segmentation",
            value=fraction_outside,
        )
    if fraction_outside > MAX_FRACTION_OUTSIDE:
        raise InputError(
            f"The {name} mask lies partly outside the {image_name} ({fraction_outside:.1%} of it)",
            code="mask_outside_image",
            remedy="use the scan that it was segmented on, or crop the mask to this one",
            parameter="segmentation",
            value=fraction_outside,
        )


def _get_required_roles(masks: RoleMasks, protocol: Protocol) -> list[str]:
    """Return the roles whose masks must not be empty."""
    defining_roles = list(dict.fromkeys(parse_region(region).defining for region in protocol.regions))
    if not any(role in masks and masks[role].array.size for role in defining_roles):
        present_roles = [role for role in defining_roles if role in masks]
        return list(protocol.required_roles) or (present_roles or defining_roles)[:1]
    # A lesion that is not visible has a size, 0, but no intensity. A main-duct IPMN is such a case.
    has_no_lesion = not protocol.requires_image and "lesion" in masks and not masks["lesion"].array.size
    return [role for role in protocol.required_roles if not (role == "lesion" and has_no_lesion)]


@dataclass(frozen=True, eq=False)
class CaseInputs:
    """Everything that was read for one case. It can be sent to a worker process.

    Attributes
    ----------
    images
        By phase; "" is an image of unspecified phase. May be empty if the protocol requires no CT.
    masks
        By phase, then by role; the key "" serves the phases that are not named.
    other_readers
        The masks of further readers, in the same form; {} for a reader that the case lacks.
    lesion_contexts
        By the keys of `masks`.
    input_hashes
        Digests of the files. An input without one gets a digest of its voxels.
    scan_date
        In ISO format, or "".
    """

    protocol: Protocol
    images: Mapping[str, ImageCrop]
    masks: Mapping[str, RoleMasks]
    other_readers: tuple[Mapping[str, RoleMasks], ...] = ()
    notes: tuple[Note, ...] = ()
    lesion_contexts: Mapping[str, LesionContext] = field(default_factory=dict)
    input_hashes: Mapping[str, str] = field(default_factory=dict)
    scan_date: str = ""
