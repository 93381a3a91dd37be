"""The protocol editor: the common settings as a form, and all settings as JSON text."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import qt
import slicer

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.protocol.catalogue import get_feature_class, list_feature_class_names
from PancreasRadiomicsLib.protocol.filters import get_filter_classes
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols, save_protocol
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.protocol.titles import get_region_title
from PancreasRadiomicsLib.roles import REGIONS

from ..error_formatting import format_case_error
from ..widgets.forms import (
    ComboItem,
    ask_path,
    block_signals,
    connect_button,
    fill_combo,
    format_count,
    format_tooltip,
    load_form,
)

#: A table of a protocol file, as `Protocol.to_dict` returns it.
type JsonTable = dict[str, Any]

_REGIONS = (*REGIONS, "lesion-rim-5mm", "lesion-inner-2mm")
_TEXT_TAB_INDEX = 1
_DEFAULT_BIN_COUNT = 64


class ProtocolEditorDialog:
    """Edits a copy of `protocol`, and passes it to `on_accepted` if it was changed.

    Each widget writes only its own setting, so the other settings are never rounded by a widget.
    """

    def __init__(self, protocol: Protocol, on_accepted: Callable[[Protocol], object]) -> None:
        self.widget, self.ui = load_form("Protocol")
        self.widget.setParent(slicer.util.mainWindow(), qt.Qt.Dialog)
        self._original_protocol = protocol
        self._data: JsonTable = protocol.to_dict()
        self._on_accepted = on_accepted
        self._is_filling = False
        ui = self.ui
        self._spacing_spins = (ui.xSpin, ui.ySpin, ui.zSpin)
        for widget, signal, apply_edit in (
            (ui.nameEdit, "textChanged(QString)", lambda: self._data.update(name=ui.nameEdit.text)),
            *((spin, "valueChanged(double)", self._apply_spacing) for spin in self._spacing_spins),
            (ui.boundarySpin, "valueChanged(double)", self._apply_rif_boundary),
            (ui.binningCombo, "currentIndexChanged(int)", self._apply_binning_method),
            (ui.binSpin, "valueChanged(double)", self._apply_bin_size),
            (ui.regionList, "itemChanged(QListWidgetItem*)", self._apply_regions),
            (ui.classList, "itemChanged(QListWidgetItem*)", self._apply_feature_classes),
            (ui.filterList, "itemChanged(QListWidgetItem*)", self._apply_filters),
            (ui.sigmaEdit, "textChanged(QString)", self._apply_filters),
            (ui.setCombo, "currentIndexChanged(int)", self._fill_form),
            (ui.textEdit, "textChanged()", lambda: None),
        ):
            widget.connect(signal, self._make_edit_slot(apply_edit))
        ui.tabs.connect("currentChanged(int)", self._on_tab_changed)
        ui.buttons.connect("accepted()", self._accept)
        ui.buttons.connect("rejected()", self.widget.reject)
        connect_button(ui.saveButton, self._save_file)
        self._fill_form()
        self._validate_protocol()

    @property
    def _feature_set(self) -> JsonTable:
        return self._data["features"][max(self.ui.setCombo.currentIndex, 0)]

    @property
    def _texture(self) -> JsonTable:
        return self._feature_set["texture"] or self._data["texture"]

    def _make_edit_slot(self, apply_edit: Callable[[], object]) -> Callable[..., None]:
        def on_edited(*_: object) -> None:
            if not self._is_filling:
                apply_edit()
                self._validate_protocol()

        return on_edited

    def _apply_spacing(self) -> None:
        spacing_mm = [spin.value for spin in self._spacing_spins]
        self._data["preprocessing"]["spacing_mm"] = spacing_mm if any(spacing_mm) else None

    def _apply_rif_boundary(self) -> None:
        key = "boundary_mm" if self._data["rif"]["boundary_mm"] else "boundary_pixels"
        self._data["rif"][key] = self.ui.boundarySpin.value

    def _apply_binning_method(self) -> None:
        self._texture["bin_count"] = _DEFAULT_BIN_COUNT if self.ui.binningCombo.currentIndex else None
        self._fill_form()

    def _apply_bin_size(self) -> None:
        self._texture["bin_count" if self._texture["bin_count"] else "bin_width"] = self.ui.binSpin.value

    def _apply_regions(self) -> None:
        self._feature_set["regions"] = _get_checked_items(self.ui.regionList)

    def _apply_feature_classes(self) -> None:
        previous_classes = self._feature_set["classes"]
        class_names = _get_checked_items(self.ui.classList)
        self._feature_set["classes"] = {name: previous_classes.get(name, []) for name in class_names}

    def _apply_filters(self) -> None:
        checked_types = _get_checked_items(self.ui.filterList)
        filters = [table for table in self._feature_set["filters"] if table["type"] in checked_types]
        existing_types = {table["type"] for table in filters}
        filters += [{"type": name} for name in checked_types if name not in existing_types]
        log_filter = next((table for table in filters if table["type"] == "log"), None)
        if log_filter:
            tokens = self.ui.sigmaEdit.text.replace(";", " ").split()
            log_filter["sigma_mm"] = [_parse_number(token) for token in tokens] or [1.0]
        self._feature_set["filters"] = filters
        self.ui.sigmaEdit.enabled = log_filter is not None

    def _fill_form(self) -> None:
        self._is_filling = True
        self._fill_general_fields()
        self._fill_feature_set_fields()
        self._is_filling = False

    def _fill_general_fields(self) -> None:
        ui = self.ui
        ui.nameEdit.text = self._data["name"]
        spacing_mm = self._data["preprocessing"]["spacing_mm"] or (0, 0, 0)
        for spin, value in zip(self._spacing_spins, spacing_mm, strict=True):
            spin.value = value
        rif = self._data["rif"]
        ui.boundarySpin.suffix = " mm" if rif["boundary_mm"] else " pixels"
        ui.boundarySpin.value = rif["boundary_mm"] or rif["boundary_pixels"]
        feature_sets = self._data["features"]
        items = [
            (str(index), f"{index + 1} of {len(feature_sets)}: {_describe_feature_set(feature_set)}", "")
            for index, feature_set in enumerate(feature_sets)
        ]
        fill_combo(ui.setCombo, items, str(min(max(ui.setCombo.currentIndex, 0), len(items) - 1)))

    def _fill_feature_set_fields(self) -> None:
        ui = self.ui
        bin_count = self._texture["bin_count"]
        ui.binningCombo.currentIndex = int(bool(bin_count))
        ui.binSpin.decimals = 0 if bin_count else 2
        ui.binSpin.value = bin_count or self._texture["bin_width"]
        regions = self._feature_set["regions"]
        _fill_checklist(
            ui.regionList, [(name, get_region_title(name), name) for name in (*regions, *_REGIONS)], regions
        )
        classes = self._feature_set["classes"]
        class_names = (*classes, *list_feature_class_names())
        class_items = [(name, get_feature_class(name).title, name) for name in class_names]
        _fill_checklist(ui.classList, class_items, classes)
        filters = {table["type"]: table for table in reversed(self._feature_set["filters"])}
        filter_items = [
            (name, filter_class.title, name) for name, filter_class in get_filter_classes().items()
        ]
        filter_items.sort(key=lambda item: item[0] not in filters)
        _fill_checklist(ui.filterList, filter_items, filters)
        ui.sigmaEdit.text = " ".join(map(str, filters.get("log", {}).get("sigma_mm", ())))
        ui.sigmaEdit.enabled = "log" in filters

    def _on_tab_changed(self, tab_index: int) -> None:
        if tab_index == _TEXT_TAB_INDEX:
            self.ui.textEdit.plainText = json.dumps(self._data, indent=2, ensure_ascii=False)
        elif protocol := self._validate_protocol(from_text=True):
            self._data = protocol.to_dict()
            self._fill_form()
        else:
            with block_signals(self.ui.tabs):
                self.ui.tabs.currentIndex = _TEXT_TAB_INDEX

    def _validate_protocol(self, from_text: bool = False) -> Protocol | None:
        """Return the edited protocol, or display why it is invalid and return None."""
        ui = self.ui
        from_text = from_text or ui.tabs.currentIndex == _TEXT_TAB_INDEX
        protocol = None
        try:
            protocol = Protocol.from_dict(json.loads(ui.textEdit.plainText) if from_text else self._data)
            ui.statusLabel.text = f"{format_count(len(protocol.columns), 'feature')}."
        except InputError as error:
            ui.statusLabel.text = format_case_error(error)
        except (ValueError, RecursionError) as error:
            ui.statusLabel.text = f"The text is not valid JSON ({error}): correct it."
        ui.saveButton.enabled = ui.buttons.button(qt.QDialogButtonBox.Ok).enabled = protocol is not None
        if protocol and protocol.name in list_bundled_protocols() and protocol != self._original_protocol:
            return replace(protocol, name=f"{protocol.name}-edited")
        return protocol

    def _save_file(self) -> None:
        protocol = self._validate_protocol()
        if protocol is None:
            return
        if path := ask_path("Save protocol", name_filter="Protocols (*.json)", save_as="protocol.json"):
            try:
                save_protocol(protocol, path)
                self.ui.statusLabel.text = f"Saved as {path}."
            except InputError as error:
                self.ui.statusLabel.text = format_case_error(error)

    def _accept(self) -> None:
        if protocol := self._validate_protocol():
            self.widget.accept()
            if protocol != self._original_protocol:
                self._on_accepted(protocol)


def _describe_feature_set(feature_set: JsonTable) -> str:
    classes = map(get_feature_class, feature_set["classes"])
    class_titles = ", ".join(feature_class.abbreviation or feature_class.title for feature_class in classes)
    return f"{', '.join(map(get_region_title, feature_set['regions']))} ({class_titles})"


def _fill_checklist(
    list_widget: qt.QListWidget, items: Iterable[ComboItem], checked: Collection[str]
) -> None:
    list_widget.clear()
    for value, text, tooltip in dict.fromkeys(items):
        item = qt.QListWidgetItem(text, list_widget)
        item.setData(qt.Qt.UserRole, value)
        item.setToolTip(format_tooltip(text, tooltip))
        item.setCheckState(qt.Qt.Checked if value in checked else qt.Qt.Unchecked)


def _get_checked_items(list_widget: qt.QListWidget) -> list[str]:
    items = map(list_widget.item, range(list_widget.count))
    return [item.data(qt.Qt.UserRole) for item in items if item.checkState() == qt.Qt.Checked]


def _parse_number(token: str) -> float | str:
    """Parse a number with either decimal mark. Other text is returned unchanged, for the schema to reject."""
    try:
        return float(token.rstrip(",").replace(",", "."))
    except ValueError:
        return token
