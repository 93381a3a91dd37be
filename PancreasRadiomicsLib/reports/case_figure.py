"""The orthogonal views of the case report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from ..features.pancreas.measurement import MeasurementLine
from ..images.case import Case, CasePhase
from ..images.geometry import Array, Box, Patch
from ..roles import OTHER_LESIONS
from .page import COLOURS, create_figure, embed_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WINDOW_HU = (-125, 225)
_MARGIN_MM = 15
#: The index in `COLOURS` of each role's contour.
_COLOUR_INDICES = {
    "pancreas": 5,
    "roi": 5,
    "lesion": 1,
    OTHER_LESIONS: 1,
    "nodule": 3,
    "duct": 6,
    "bile_duct": 2,
}
#: For the array axis that is normal to a view: its title, and the directions at its left and its top.
_VIEWS = (("Axial", "R", "A"), ("Coronal", "R", "S"), ("Sagittal", "A", "S"))


def draw_orthogonal_views(case: Case, lines: Sequence[MeasurementLine] = ()) -> Markup | None:
    """Draw three planes of the last phase, through the lesion if there is one. None if nothing is segmented.

    The axial and coronal views are the slices in which `lines` has the lesion's diameters.
    """
    phases = [(key, phase) for key, phase in case.phases.items() if _get_visible_masks(phase)]
    if not phases:
        return None
    phase_key, phase = phases[-1]
    phase = phase.to_lps_order()
    masks = _get_visible_masks(phase)
    spacing_mm = np.array(phase.grid.spacing_mm)
    box = Box.from_boxes(mask.box for mask in masks.values()).pad(np.ceil(_MARGIN_MM / spacing_mm))
    box = box.intersect(phase.image.box) if phase.image else box
    size_mm = np.array(box.shape) * spacing_mm
    figure = create_figure(10, 3)
    width_ratios = [size_mm[2] / size_mm[1], size_mm[2] / size_mm[0], size_mm[1] / size_mm[0]]
    for axis, axes in enumerate(figure.subplots(1, 3, width_ratios=width_ratios)):
        plane = _VIEWS[axis][0].lower()
        line = next((line for line in lines if line.region == "lesion" and line.plane == plane), None)
        _draw_view(axes, axis, phase, box, line)
    for role in masks.keys() - {OTHER_LESIONS}:
        axes.plot([], color=COLOURS[_COLOUR_INDICES[role]], label=role.replace("_", " "))
    handles, labels = axes.get_legend_handles_labels()
    order = np.argsort(labels)
    caption = "Segmentation only: no CT was given"
    if phase.image:
        caption = f"{phase_key.capitalize()} CT, window {_WINDOW_HU[0]} to {_WINDOW_HU[1]} HU".strip()
    legend_style = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "ncols": len(labels)}
    figure.legend(
        [handles[index] for index in order],
        sorted(labels),
        loc="outside lower center",
        title=caption,
        **legend_style,
    )
    return embed_figure(figure, "Axial, coronal and sagittal views with the segmentation")


def _get_visible_masks(phase: CasePhase) -> dict[str, Patch]:
    return {
        role: phase.masks[role]
        for role in _COLOUR_INDICES
        if role in phase.masks and phase.masks[role].array.size
    }


def _draw_view(axes: "Axes", axis: int, phase: CasePhase, box: Box, line: MeasurementLine | None) -> None:
    masks = _get_visible_masks(phase)
    spacing_mm = np.array(phase.grid.spacing_mm)
    if line:
        end_indices = phase.grid.to_index(np.array([line.start_mm, line.end_mm]))
        slice_index = round(end_indices[0, axis])
    else:
        focus = masks.get("lesion") or next(iter(masks.values()))
        slice_index = focus.start[axis] + int(focus.array.sum(axis=tuple({0, 1, 2} - {axis})).argmax())
    start = list(box.start)
    stop = list(box.stop)
    start[axis] = slice_index
    stop[axis] = slice_index + 1
    plane = Box.from_bounds(start, stop)
    height_mm, width_mm = np.delete(np.array(box.shape) * spacing_mm, axis)
    image = phase.image.take(plane).squeeze(axis) if phase.image else None
    _draw_slice(
        axes,
        image,
        {role: mask.take(plane).squeeze(axis) for role, mask in masks.items()},
        width_mm,
        height_mm,
    )
    title, left_label, top_label = _VIEWS[axis]
    if line:
        rows_mm, columns_mm = np.delete((end_indices - box.start + 0.5) * spacing_mm, axis, axis=1).T
        axes.plot(columns_mm, rows_mm, color="white", linewidth=1, marker="+", markersize=5)
        title = f"{title}: {line.length_mm:.1f} mm"
    # The rows of an axial slice run posteriorly, so they are drawn downward; the others run superiorly.
    axes.set(xlim=(0, width_mm), ylim=(height_mm, 0) if axis == 0 else (0, height_mm), xticks=[], yticks=[])
    axes.set(aspect="equal", facecolor="black")
    axes.set_title(title, fontsize=10)
    axes.text(0.01, 0.5, left_label, va="center", color="white", transform=axes.transAxes, fontsize=9)
    axes.text(
        0.5, 0.99, top_label, ha="center", va="top", color="white", transform=axes.transAxes, fontsize=9
    )


def _draw_slice(
    axes: "Axes", image: Array | None, masks: Mapping[str, Array], width_mm: float, height_mm: float
) -> None:
    extent = (0, width_mm, 0, height_mm)
    if image is not None:
        low, high = _WINDOW_HU
        axes.imshow(
            image, "gray", vmin=low, vmax=high, interpolation="bilinear", origin="lower", extent=extent
        )
    for role, mask in masks.items():
        if mask.any() and min(mask.shape) > 1:
            colours = [COLOURS[_COLOUR_INDICES[role]]]
            axes.contour(mask, [0.5], colors=colours, linewidths=1.2, origin="lower", extent=extent)
            if image is None:
                axes.contourf(mask, [0.5, 1.5], colors=colours, alpha=0.4, origin="lower", extent=extent)
