"""A small CT with a sphere in it, and cheap protocols, for the tests of the readers and the case loader."""

import numpy as np
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk

GRID = Grid((24, 41, 45), (2.0, 0.8, 0.7), (-15.0, 20.0, -300.0))
#: A small sphere is not a plausible pancreas, which is irrelevant to the tests that use one.
GLAND_SHAPE_CODES = {"gland_volume", "gland_length", "gland_truncated"}


def make_protocol(regions=("gland",), classes=("firstorder",), required=("pancreas",), **settings):
    features = [{"regions": list(regions), "classes": {name: [] for name in classes}}]
    return pr.Protocol.from_dict({"features": features, "required_roles": list(required), **settings})


GLAND_PROTOCOL = make_protocol()
LESION_PROTOCOL = make_protocol(("lesion", "parenchyma"), required=("lesion",))
SHAPE_PROTOCOL = make_protocol(("gland", "duct"), ("shape",))


def make_sphere_mask(radius_mm=9.0, centre=(12, 20, 22), grid=GRID):
    offsets = (np.indices(grid.shape).T - centre) * grid.spacing_mm
    return radius_mm >= np.linalg.norm(offsets, axis=-1).T


def make_ct_array(grid=GRID, seed=0):
    """Return fat around a gland of about 100 HU."""
    noise = np.random.default_rng(seed).normal(0, 15, grid.shape)
    return np.rint(noise + np.where(make_sphere_mask(12.0, grid=grid), 100, -90)).astype(np.int16)


def make_image(array, grid=GRID):
    return convert_to_sitk(Volume(array, grid))


def write_volume(path, array, grid=GRID, compress=True):
    sitk.WriteImage(make_image(array, grid), str(path), compress)
    return path


def get_full_mask(case, role="pancreas", phase=""):
    """Return a role's mask on the full grid."""
    case_phase = case.phases[phase]
    return case_phase.masks[role].take(case_phase.grid.box)


def get_note_codes(result):
    """Return the codes of the notes of a case or of its features, except `GLAND_SHAPE_CODES`."""
    return {note.code for note in result.notes} - GLAND_SHAPE_CODES


def get_warning_codes(result):
    return {note.code for note in result.notes if note.level == "warning"} - GLAND_SHAPE_CODES
