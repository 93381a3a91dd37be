"""Features: the feature table, export, RiF overlays, feature maps and filtered images."""

from collections.abc import Mapping

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.protocol.titles import describe_column, get_column_title
from PancreasRadiomicsLib.reports.key_measurements import build_measurement_protocol
from PancreasRadiomicsLib.results import Features

from ..state.session import PanelSession
from ..views.colours import RIF_COLOURS
from ..views.overlays import RIF
from ..widgets.case_summary import format_staleness
from ..widgets.feature_export import FeatureExport
from ..widgets.forms import (
    ComboItem,
    fill_combo,
    format_bullets,
    format_legend,
    format_number,
    set_label_text,
    set_stale_text,
)
from ..widgets.table_model import ColumnSpec, LazyTableModel
from .base import PanelSection

#: Each overlay's "<region> <feature class>", with its title. The key measurements include the first two.
_RIF_OVERLAYS = {
    "lesion rif": "Lesion, bright pixels",
    "parenchyma rifdark": "Parenchyma, dark pixels",
    "parenchyma rifprinted": "Parenchyma, the paper's equation",
    "lesion rif3d": "Lesion, bright voxels in 3D",
}
_DEFAULT_MAP_FEATURES = (
    "firstorder_Entropy",
    "firstorder_Mean",
    "firstorder_Variance",
    "glcm_Contrast",
    "glcm_JointEntropy",
)
_COLUMNS = (ColumnSpec("Feature"), ColumnSpec("Value", "-8.888e+08 mm\N{SUPERSCRIPT THREE}", numeric=True))


class FeaturesSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Features")
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer)
        self._overlay_job_status = self.add_job_status(ui.overlayStatusContainer)
        self._export = FeatureExport(session, ui, self.add_job_status(ui.exportStatusContainer))
        self.table_model = LazyTableModel(ui.featureTable, _COLUMNS, self._get_cells, self._describe_feature)
        self.table_model.connect_selection(self._on_feature_selected)
        self._features: Features | None = None
        self._search_text = ""
        self._overlay_key: object = None
        self._map_list_feature: str | None = None
        self.bind_settings(search_text=ui.searchBox, rif_overlay=ui.overlayCombo)
        ui.legendLabel.text = format_legend(RIF_COLOURS.items())
        self.job_status.connect_button(ui.mapButton, self._show_map)

    def refresh(self) -> None:
        super().refresh()
        self.update_overlay()
        if self.widget.collapsed:
            return
        ui = self.ui
        cache = self.session.results.features
        set_stale_text(ui.staleLabel, format_staleness(cache))
        ui.featureTable.enabled = cache.current_value is not None
        self._export.refresh()
        if cache.value is not self._features or self.settings.search_text != self._search_text:
            self._features = cache.value
            self._search_text = self.settings.search_text
            self._fill_table()
        protocol_overlays = self._get_protocol_overlays()
        names = [name for index, name in enumerate(_RIF_OVERLAYS) if index < 2 or name in protocol_overlays]
        items = [("", "Hidden", ""), *((name, _RIF_OVERLAYS[name], "") for name in names)]
        fill_combo(ui.overlayCombo, items, self.settings.rif_overlay)
        ui.legendLabel.visible = bool(self.settings.rif_overlay)
        self._on_feature_selected()

    def update_overlay(self) -> None:
        """Recompute the selected RiF overlay if the case has changed, even while the panel is hidden."""
        self._overlay_job_status.run_action(self._start_overlay_job)

    def _fill_table(self) -> None:
        features = self._features
        columns = list(features or ())
        terms = self._search_text.casefold().split()
        matches = columns
        if terms:
            matches = [name for name in columns if _contains_all(f"{name} {get_column_title(name)}", terms)]
            matches = matches or [
                name for name in columns if _contains_all(" ".join(self._describe_feature(name)), terms)
            ]
        self.table_model.set_keys(matches)
        self.ui.countLabel.text = f"{len(matches):,} of {len(columns):,}" if terms else f"{len(columns):,}"
        self.ui.countLabel.visible = bool(columns)
        # The warnings are displayed with the result.
        notes = [note.message for note in features.notes if note.level != "warning"] if features else []
        self.ui.notesGroup.visible = bool(notes)
        self.ui.notesLabel.text = format_bullets(notes)

    def _get_cells(self, column: str) -> list[str]:
        features = self._features
        title = get_column_title(column)
        if features is None:
            return [title, ""]
        if reason := features.reasons.get(column):
            return [f"{title}\n{reason}", "undefined"]
        description = describe_column(column)
        return [title, f"{format_number(features[column])} {description.unit if description else ''}".strip()]

    def _describe_feature(self, column: str) -> list[str]:
        description = describe_column(column)
        if description is None or self._features is None:
            return [column]
        reason = self._features.reasons.get(column)
        return [
            column,
            f"{description.class_title}. {description.formula}",
            f"IBSI code {description.ibsi}" if description.ibsi else "",
            f"Undefined: {reason}" if reason else f"Value: {self._features[column]!r}",
        ]

    def _on_feature_selected(self) -> None:
        """Display the selected feature's definition, and offer its map first."""
        ui = self.ui
        column = self.session.selected_feature = self.table_model.selected_key
        set_label_text(
            ui.definitionLabel, "\n".join(filter(None, self._describe_feature(column))) if column else ""
        )
        items = self._list_map_items(column)
        names = [name for name, _, _ in items]
        keeps_selection = column == self._map_list_feature and ui.mapCombo.currentData in names
        self._map_list_feature = column
        fill_combo(ui.mapCombo, items, ui.mapCombo.currentData if keeps_selection else next(iter(names), ""))
        ui.mapButton.enabled = bool(items)

    def _list_map_items(self, selected_column: str | None) -> list[ComboItem]:
        selection = self.session.selection
        protocol = selection.protocol
        prefix = f"{selection.main_phase}_" if len(protocol.phases) > 1 else ""
        regions = protocol.regions if protocol.requires_image else ()
        columns = [
            f"{prefix}{region}_original_{feature}" for region in regions for feature in _DEFAULT_MAP_FEATURES
        ]
        description = describe_column(selected_column) if selected_column else None
        if selected_column and description and description.has_map:
            columns.insert(0, selected_column)
        items = [(column, get_column_title(column), column) for column in dict.fromkeys(columns)]
        if selected_column and description and description.image_title:
            image_name = selected_column.rsplit("_", 2)[0]
            items.insert(1, (image_name, f"Filtered image: {description.image_title}", image_name))
        return items

    def _show_map(self) -> None:
        session = self.session
        name = self.ui.mapCombo.currentData
        description = describe_column(name)
        legend_title = name.rpartition("_")[2] if description is None else description.feature_title

        def show_map(maps: Mapping[str, Volume]) -> None:
            session.views.show_map(name, legend_title, next(iter(maps.values())))

        protocol = session.selection.protocol
        job = session.logic.startFeatureMaps(session.selection.get_case_nodes(protocol), protocol, [name])
        self.job_status.track_job(job, "Computing the map", show_map)

    def _get_protocol_overlays(self) -> set[str]:
        feature_sets = self.session.selection.protocol.features
        return {
            f"{region} {name}" for item in feature_sets for region in item.regions for name in item.classes
        }

    def _start_overlay_job(self) -> None:
        session = self.session
        overlay = self.settings.rif_overlay
        key = overlay and (overlay, session.results.features.requested_key)
        if key == self._overlay_key:
            return
        self._overlay_key = key
        self._overlay_job_status.discard_job()
        if not overlay:
            session.views.remove_nodes(RIF)
            return
        session.views.hide_nodes(RIF)
        selection = session.selection
        protocol = selection.protocol
        if overlay not in self._get_protocol_overlays():
            protocol = build_measurement_protocol(selection.main_phase, protocol)
        prefix = f"{selection.main_phase} {overlay}" if len(protocol.phases) > 1 else overlay

        def show_overlay(masks: Mapping[str, Volume]) -> None:
            if f"{prefix} boundary" not in masks:
                description = f"There is no {overlay.split()[0]} to show RiF pixels on"
                raise InputError(description, code="missing_role", remedy="segment it first")
            session.views.show_rif({part: masks[f"{prefix} {part}"] for part in RIF_COLOURS})

        job = session.logic.startRifOverlays(selection.get_case_nodes(protocol), protocol)
        self._overlay_job_status.track_job(job, "Marking pixels", show_overlay)


def _contains_all(text: str, terms: list[str]) -> bool:
    return all(term in text.casefold() for term in terms)
