"""Noise added to the image."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal, override

from ...errors import InputError
from ...features.variant import Variant
from ...protocol.perturbations import Perturbation, RepeatCount
from ...protocol.schema import Between
from ...protocol.settings import Protocol

_StandardDeviation = Annotated[float, Between(0.001, 1000)]


@dataclass(frozen=True)
class AddedNoise(Perturbation):
    """Gaussian noise, and Poisson noise on HU + 1024 that has the given standard deviation at 0 HU."""

    title = "Added noise"

    type: Literal["noise"] = "noise"
    gaussian_sd_hu: tuple[_StandardDeviation, ...] = (10.0,)
    poisson_sd_hu: tuple[_StandardDeviation, ...] = (10.0,)
    repeats: RepeatCount = 1

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        from ..noise import Distribution, RandomNoise

        if protocol.preprocessing.normalize:
            raise InputError(
                f"The perturbation '{self.name}' adds noise in HU, but the protocol normalises the image",
                code="conflicting_settings",
                remedy="remove the perturbation or the setting 'normalize'",
                parameter="protocol",
                value=self.name,
            )
        levels: list[tuple[Distribution, float]] = [("gaussian", sd_hu) for sd_hu in self.gaussian_sd_hu]
        levels += [("poisson", sd_hu) for sd_hu in self.poisson_sd_hu]
        for (distribution, sd_hu), repeat in product(levels, range(1, self.repeats + 1)):
            name = f"{distribution} {sd_hu:g} HU" + (f" draw {repeat}" if self.repeats > 1 else "")
            variant_seed = (*seed, repeat, *f"{distribution} {sd_hu}".encode())
            yield name, Variant(add_noise=RandomNoise(distribution, sd_hu, variant_seed))
