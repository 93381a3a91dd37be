"""Synthetic pancreas CTs for demos and tests. They imitate anatomy roughly, and represent no patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from ..errors import make_unknown_name_error
from ..files import PathLike
from ..roles import PHASES, ROLE_SEGMENTS
from .geometry import Array, Grid, Volume
from .sitk_conversion import convert_to_sitk

LABELS = {"pancreas": 1, "lesion": 2, "duct": 3, "bile_duct": 4, "nodule": 5}
#: Each tissue's HU in the order of `PHASES`, and the standard deviation of its texture at a heterogeneity of
#: 1.
_TISSUES = {
    "fat": ((-95, -92, -88), 8),
    "liver": ((55, 68, 112), 6),
    "spleen": ((46, 115, 118), 10),
    "aorta": ((42, 290, 155), 0),
    "bone": ((310, 315, 325), 90),
    "gland": ((42, 118, 102), 22),
    "fluid": ((8, 10, 12), 22),
    "wall": ((35, 72, 84), 10),
    "nodule": ((38, 88, 96), 14),
    "mass": ((36, 56, 66), 34),
}


class PhantomParameters(TypedDict):
    """The keyword arguments of `make_phantom` that vary between the members of a cohort."""

    lesion_mm: float
    wall_mm: float
    nodule_mm: float
    duct_mm: float
    bile_duct_mm: float
    gland_mm: float
    heterogeneity: float


@dataclass(frozen=True, eq=False)
class Phantom:
    """A CT for each phase (int16, HU) and one label map, whose values are `LABELS`, all on one grid."""

    volumes: Mapping[str, Volume]
    labels: Volume

    @property
    def roles(self) -> dict[str, None]:
        """The `roles` argument that declares the structures that the phantom lacks as not visible."""
        return {role: None for role, label in LABELS.items() if label not in self.labels.array}

    def image(self, phase: str = "venous") -> sitk.Image:
        """Return the CT of one phase."""
        return convert_to_sitk(self.volumes[phase])

    def images(self) -> dict[str, sitk.Image]:
        """Return the CTs by phase."""
        return {phase: self.image(phase) for phase in self.volumes}

    def mask(self, role: str) -> Volume:
        """Return one role's boolean mask. The roles do not overlap."""
        return Volume(self.labels.array == LABELS[role], self.labels.grid)

    def segmentation(self) -> sitk.Image:
        """Return the label map with Slicer's segment metadata. An absent structure is an empty segment."""
        from ..io.volumes.writers import set_segment_metadata

        segments = [
            {
                "ID": role,
                "Name": name,
                "LabelValue": LABELS[role],
                "Layer": 0,
                "Color": " ".join(map(str, rgb)),
            }
            for role, (name, rgb) in ROLE_SEGMENTS.items()
        ]
        return set_segment_metadata(convert_to_sitk(self.labels), segments)


def make_phantom(
    seed: int = 0,
    *,
    lesion: Literal["cyst", "mass"] | None = "cyst",
    lesion_mm: float = 30.0,
    wall_mm: float = 1.5,
    nodule_mm: float = 6.0,
    duct_mm: float = 4.0,
    bile_duct_mm: float = 6.0,
    gland_mm: float = 26.0,
    heterogeneity: float = 0.4,
    noise_hu: float = 10.0,
    phases: Sequence[str] = PHASES,
    spacing_mm: Sequence[float] = (0.8, 0.8, 2.0),
    size_mm: Sequence[float] = (184.0, 120.0, 100.0),
) -> Phantom:
    """Generate a gland with its ducts and a lesion, among a few neighbouring organs.

    Parameters
    ----------
    seed
        Determines the gland's curve, the lesion's position, the texture and the noise.
    lesion_mm, nodule_mm, duct_mm, bile_duct_mm, gland_mm
        Largest diameters; 0 leaves the structure out. Only a cyst has a wall and a nodule.
    heterogeneity
        The strength of the tissues' texture, from 0 to about 1.
    spacing_mm, size_mm
        Voxel spacing and field of view, as (x, y, z). The gland's length follows the field's width.

    Returns
    -------
    Phantom
        Its `images()` and `segmentation()` are the inputs of `extract`.
    """
    for phase in phases:
        if phase not in PHASES:
            raise make_unknown_name_error("phase", phase, PHASES)
    rng = np.random.default_rng(seed)
    spacing = np.array(spacing_mm[::-1], float)
    shape = np.maximum(np.rint(np.array(size_mm[::-1]) / spacing), 1).astype(int)
    origin = -(shape - 1) * spacing / 2
    grid = Grid(tuple(shape.tolist()), tuple(spacing.tolist()), tuple(origin[::-1].tolist()))
    canvas = _Canvas(grid)
    canvas.draw_neighbours(size_mm)
    centre = canvas.draw_gland(rng, 0.36 * size_mm[0], gland_mm, duct_mm, bile_duct_mm)
    if lesion and lesion_mm > 0:
        canvas.draw_lesion(lesion, centre, lesion_mm, wall_mm, nodule_mm)
    texture = _blur(rng.standard_normal(grid.shape, np.float32), 1.5 / spacing, 2.5)
    texture_stds = np.array([heterogeneity * std for _, std in _TISSUES.values()], np.float32)
    texture *= texture_stds.take(canvas.tissue) / max(texture.std(), 1e-6)
    volumes = {}
    for phase in phases:
        phase_index = PHASES.index(phase)
        means = np.array([values[phase_index] for values, _ in _TISSUES.values()], np.float32)
        hu = _blur(means.take(canvas.tissue) + texture, 0.5 / spacing, 2.0)
        hu += noise_hu * np.random.default_rng([seed, phase_index + 1]).standard_normal(
            grid.shape, np.float32
        )
        volumes[phase] = Volume(np.rint(hu).astype(np.int16), grid)
    return Phantom(volumes, Volume(canvas.labels, grid))


def _blur(values: Array, sigmas: Array, truncate: float) -> Array:
    """Apply a Gaussian filter in place, skipping each axis on which its kernel has only one element."""
    active_sigmas = np.where(truncate * sigmas < 0.5, 0, sigmas)
    return np.asarray(gaussian_filter(values, active_sigmas, truncate=truncate, output=values))


def sample_phantom_parameters(seed: int, *, high_risk: bool) -> PhantomParameters:
    """Sample the arguments of `make_phantom` for one member of a cohort of cysts. The two classes overlap."""
    rng = np.random.default_rng([seed, 0, 1])
    risk = float(high_risk)
    return {
        "lesion_mm": float(np.clip(rng.normal(24 + 6 * risk, 6), 12, 46)),
        "wall_mm": float(np.clip(rng.normal(1.2 + 0.8 * risk, 0.5), 0.5, 4)),
        "nodule_mm": float(rng.uniform(3, 6 + 3 * risk)) if rng.random() < 0.15 + 0.5 * risk else 0.0,
        "duct_mm": float(np.clip(rng.normal(3.5 + 2.5 * risk, 1.5), 2, 12)),
        "bile_duct_mm": float(rng.uniform(4.5, 8)),
        "gland_mm": float(rng.normal(27 - 2 * risk, 2)),
        "heterogeneity": float(np.clip(rng.normal(0.35 + 0.25 * risk, 0.15), 0.05, 1)),
    }


def write_phantom(phantom: Phantom, output_directory: PathLike) -> dict[str, Path]:
    """Write `<phase>.nrrd` and `segmentation.seg.nrrd`, and return the paths by file stem."""
    from ..io.volumes.writers import write_image

    paths = {}
    for name, image in {**phantom.images(), "segmentation": phantom.segmentation()}.items():
        is_label_map = name == "segmentation"
        paths[name] = Path(output_directory) / f"{name}{'.seg' * is_label_map}.nrrd"
        write_image(paths[name], image, compress=is_label_map)
    return paths


class _Canvas:
    """Tissues and labels, painted one over the other. Positions are LPS millimetres."""

    def __init__(self, grid: Grid) -> None:
        self.tissue = np.zeros(grid.shape, np.uint8)
        self.labels = np.zeros(grid.shape, np.uint8)
        steps = zip(grid.origin_mm[::-1], grid.spacing_mm, grid.shape, strict=True)
        self.z, self.y, self.x = np.ix_(
            *((origin + step * np.arange(size)).astype(np.float32) for origin, step, size in steps)
        )

    def paint(self, mask: Array, tissue: str, role: str = "") -> None:
        np.copyto(self.tissue, np.uint8(list(_TISSUES).index(tissue)), where=mask)
        if role:
            np.copyto(self.labels, np.uint8(LABELS[role]), where=mask)

    def make_ellipsoid(self, centre: Sequence[float] | Array, radii: Sequence[float] | Array) -> Array:
        axes = zip((self.x, self.y, self.z), centre, radii, strict=True)
        x, y, z = (((axis - float(middle)) / max(float(radius), 1e-6)) ** 2 for axis, middle, radius in axes)
        return np.asarray(x + y < 1 - z)

    def draw_neighbours(self, size_mm: Sequence[float]) -> None:
        half = np.divide(size_mm, 2)
        self.paint(self.make_ellipsoid(half * (-0.9, -0.5, 0.8), half * (0.6, 0.9, 0.75)), "liver")
        self.paint(self.make_ellipsoid(half * (0.95, 0.8, 0.5), half * (0.3, 0.45, 0.7)), "spleen")
        self.paint(self.make_ellipsoid((10, 0.5 * half[1], 0), (10, 10, np.inf)), "aorta")
        self.paint(
            self.make_ellipsoid((-4, 0.5 * half[1] + 27, 0), (20, 16, np.inf)) & (self.z % 30 > 6), "bone"
        )

    def draw_gland(
        self,
        rng: np.random.Generator,
        half_length_mm: float,
        gland_mm: float,
        duct_mm: float,
        bile_duct_mm: float,
    ) -> Array:
        """Draw an arch that tapers from head to tail; return a point on the front of its body."""
        arch = rng.uniform(0.24, 0.34) * half_length_mm
        rise = rng.uniform(0.14, 0.22) * half_length_mm
        relative_x = self.x / half_length_mm
        dy = self.y - arch * (relative_x**2 - 0.6)
        dz = self.z - rise * relative_x
        slope_y = 2 * arch * relative_x / half_length_mm
        slope_z = rise / half_length_mm
        # The squared distance to the centre line's tangent, so that a calibre is the same where it slopes.
        distance = dy**2 + dz**2 - (dy * slope_y + dz * slope_z) ** 2 / (1 + slope_y**2 + slope_z**2)
        lobes = 1 + 0.05 * np.sin(self.x / 4 + rng.uniform(0, 6)) * np.cos(self.z / 5 + self.y / 7)
        profile = np.clip(1 - relative_x**8, 0, None) * (0.85 - 0.17 * relative_x) ** 2
        self.paint(distance < (gland_mm / 2 * lobes) ** 2 * profile, "gland", "pancreas")
        head = np.array([-0.76 * half_length_mm, 0.0, -0.76 * rise - 0.2 * gland_mm])
        self.paint(self.make_ellipsoid(head, np.multiply((0.55, 0.55, 0.7), gland_mm)), "gland", "pancreas")
        if duct_mm > 0:
            radius = duct_mm / 2 * np.minimum(1, 1.1 - 0.4 * relative_x)
            self.paint((distance < radius**2) & (np.abs(relative_x) < 0.8), "fluid", "duct")
        if bile_duct_mm > 0:
            tube = self.make_ellipsoid(
                head + np.array([-7, 10, 0]), (bile_duct_mm / 2, bile_duct_mm / 2, np.inf)
            )
            self.paint(tube & (np.abs(self.z - head[2] - 16) < 24), "fluid", "bile_duct")
        position = rng.uniform(-0.15, 0.35)
        return np.array(
            [position * half_length_mm, arch * (position**2 - 0.6) - duct_mm / 2, rise * position]
        )

    def draw_lesion(
        self, kind: str, contact_point: Array, size_mm: float, wall_mm: float, nodule_mm: float
    ) -> None:
        if kind not in ("cyst", "mass"):
            raise make_unknown_name_error("kind of lesion", kind, ("cyst", "mass"))
        radii = np.multiply((0.5, 0.42, 0.46), size_mm)
        centre = contact_point - np.array([0, radii[1] + 1, 0])
        lesion_mask = self.make_ellipsoid(centre, radii)
        self.paint(lesion_mask, "wall" if kind == "cyst" else "mass", "lesion")
        if kind == "cyst":
            self.paint(self.make_ellipsoid(centre, radii - wall_mm), "fluid")
            if nodule_mm > 0:
                nodule_centre = centre + np.array([radii[0] - wall_mm - nodule_mm / 2, 0, 0])
                self.paint(
                    self.make_ellipsoid(nodule_centre, [nodule_mm / 2] * 3) & lesion_mask, "nodule", "nodule"
                )
