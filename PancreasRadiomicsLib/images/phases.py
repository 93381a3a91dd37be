"""Select the image and the masks for each phase of a protocol."""

from collections.abc import Collection, Mapping

from ..errors import InputError, Parameter, make_unknown_name_error
from ..protocol.settings import Protocol
from ..roles import PHASES


def is_phase(name: object) -> bool:
    """Return whether `name` is a phase, in any spelling, or "", which stands for an unspecified phase."""
    return _normalize_phase(name) in ("", *PHASES)


def normalize_phase_keys[T](values: Mapping[str, T | None]) -> dict[str, T]:
    """Return `values` with its keys spelled as in `PHASES`, and without the entries that are None."""
    for name in values:
        if not is_phase(name):
            raise make_unknown_name_error("phase", name, PHASES)
    return {_normalize_phase(name): value for name, value in values.items() if value is not None}


def select_image_phases(image_phases: Collection[str], protocol: Protocol) -> dict[str, str]:
    """Map each of `protocol.phase_keys` that has an image to the one of `image_phases` that supplies it."""
    if not image_phases:
        raise make_missing_image_error(protocol)
    if len(protocol.phases) > 1:
        selected = {phase: phase for phase in protocol.phases if phase in image_phases}
        if "" in image_phases or not selected:
            raise InputError(
                f"The protocol {protocol.name} has several phases ({', '.join(protocol.phases)})",
                code="phase_required",
                remedy=(
                    "state which phase each image shows, as in ",
                    Parameter("image", key=protocol.phases[-1]),
                    f" or a case list's column image_{protocol.phases[-1]}",
                ),
                parameter="image",
            )
        return selected
    accepts_any_phase = len(image_phases) == 1 and not protocol.phases
    for phase in (*protocol.phases, "", *(image_phases if accepts_any_phase else ())):
        if phase in image_phases:
            return {"": phase}
    requirement = f"is for the {protocol.phases[0]} phase" if protocol.phases else "takes one image"
    raise InputError(
        f"The protocol {protocol.name} {requirement}, but was given {' and '.join(image_phases)}",
        code="wrong_phase",
        remedy=("give the image to measure without a phase, as ", Parameter("image"), " or the column image"),
        parameter="image",
    )


def select_protocol_images[T](images: Mapping[str, T], protocol: Protocol) -> dict[str, T]:
    """Return the images that `protocol` uses, keyed by `protocol.phase_keys`."""
    images = normalize_phase_keys(images)
    return {key: images[phase] for key, phase in select_image_phases(images, protocol).items()}


def make_missing_image_error(protocol: Protocol) -> InputError:
    return InputError(
        f"The protocol {protocol.name} measures the CT, but no image was given",
        code="missing_input",
        remedy=("add ", Parameter("image")),
        parameter="image",
    )


def select_mask_phase(key: str, mask_phases: Collection[str], protocol: Protocol) -> str:
    """Return the phase whose masks the phase `key` uses: itself, else "", else the first segmented phase."""
    matching_phases = (key,) if key else protocol.phases
    return next(phase for phase in (*matching_phases, "", "arterial", *PHASES) if phase in mask_phases)


def select_reference_phase(mask_phase: str, keys: Collection[str]) -> str:
    """Return which of `keys` the masks of `mask_phase` were segmented on: by default, the arterial phase."""
    return next(phase for phase in (mask_phase, "arterial", "venous", *keys) if phase in keys)


def prefix_name(name: str, prefix: str) -> str:
    """Qualify `name` for a message, as in "venous image". `prefix` may be empty."""
    return f"{prefix} {name}".strip()


def _normalize_phase(name: object) -> str:
    return "".join(filter(str.isalnum, str(name).casefold()))
