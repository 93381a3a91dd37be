"""Other readers' segmentations of the same image."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, override

from ...features.variant import Variant
from ...images.case import CasePhase
from ...images.geometry import Patch
from ...protocol.perturbations import AgreementMeasure, Perturbation, Threshold
from ...protocol.schema import Between
from ...protocol.settings import Protocol
from ..mask_variants import make_mask_variant

MAX_READER_COUNT = 9


@dataclass(frozen=True)
class SecondReader(Perturbation):
    """The segmentations of the other readers, in the cases that have them."""

    title = "Other readers"

    type: Literal["second-reader"] = "second-reader"
    measure: AgreementMeasure = "CCC"
    threshold: Threshold = 0.6
    #: The number of readers, the first included. An analysis raises it to the number that its cases have.
    readers: Annotated[int, Between(2, MAX_READER_COUNT)] = 2

    perturbs_masks = True
    compares_readers = True

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        for reader_number in range(2, self.readers + 1):
            get_masks = partial(get_reader_masks, reader_number=reader_number)
            yield get_reader_name(reader_number), make_mask_variant(get_masks)


def get_reader_name(reader_number: int) -> str:
    """Return the name, in tables, of the reader with that number. The first reader is 1."""
    return {1: "first reader", 2: "second reader"}.get(reader_number, f"reader {reader_number}")


def get_reader_masks(case_phase: CasePhase, reader_number: int) -> Mapping[str, Patch]:
    """Return one reader's masks. The first reader's never fill in, as that would inflate the agreement."""
    readers = (case_phase.masks, *case_phase.other_readers)
    return readers[reader_number - 1] if reader_number <= len(readers) else {}


def add_readers(protocol: Protocol, reader_count: int) -> Protocol:
    """Return `protocol` with a family that compares `reader_count` readers, if there are at least 2."""
    if reader_count < 2:
        return protocol
    families = [
        replace(family, readers=max(family.readers, reader_count))
        if isinstance(family, SecondReader)
        else family
        for family in protocol.perturbations
    ]
    if not any(family.compares_readers for family in families):
        families.append(SecondReader(measure="ICC(2,1)", threshold=0.75, readers=reader_count))
    return replace(protocol, perturbations=tuple(families))
