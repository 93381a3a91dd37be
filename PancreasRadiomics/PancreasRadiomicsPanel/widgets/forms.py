"""Load .ui files and fill their widgets. Text from users is always escaped, never interpreted as HTML."""

import html
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import qt
import slicer

from PancreasRadiomicsLib.files import RESOURCES

#: One item of a combo box: its value, its text and its tooltip.
type ComboItem = tuple[str, str, str]

#: Italic, because no single grey is readable on both the light and the dark theme.
_MUTED_STYLE = "font-style: italic;"
#: A translucent amber background, which is readable on both themes.
WARNING_STYLE = "background: rgba(255, 170, 0, 70); border-radius: 3px;"


def load_form(name: str) -> tuple[qt.QWidget, SimpleNamespace]:
    """Load Resources/UI/`name`.ui. Return its widget, and a namespace of its children by object name."""
    widget = slicer.util.loadUI(str(RESOURCES / "UI" / f"{name}.ui"))
    for selector in widget.findChildren(slicer.qMRMLNodeComboBox):
        selector.setMRMLScene(slicer.mrmlScene)
    for label in widget.findChildren(qt.QLabel):
        if label.wordWrap:  # Otherwise one long path would make the whole form wider than the dock.
            label.minimumWidth = 1
    return widget, slicer.util.childWidgetVariables(widget)


def create_label(text: str = "", *, rich: bool = False) -> qt.QLabel:
    """Create a label that wraps, and that shows `text` literally unless `rich` is set."""
    label = qt.QLabel()
    label.textFormat = qt.Qt.RichText if rich else qt.Qt.PlainText
    label.wordWrap = True
    label.minimumWidth = 1
    label.text = text
    return label


def format_tooltip(*lines: str) -> str:
    """Format plain lines as a tooltip that wraps. Qt would otherwise guess whether they are HTML."""
    text = "<br>".join(html.escape(line) for line in lines if line)
    return text and f"<p>{text}</p>"


def format_bullets(lines: Iterable[str]) -> str:
    """Format plain lines as a compact HTML list, or as "" if there are none."""
    rows = "".join(f"<tr><td>&bull;&nbsp;</td><td>{html.escape(line)}</td></tr>" for line in lines)
    return rows and f'<table cellspacing="0">{rows}</table>'


def format_grid(rows: Iterable[str]) -> str:
    """Wrap HTML table rows in a full-width table with borders."""
    style = "border-collapse: collapse; border-color: gray"
    return f'<table width="100%" border="1" cellpadding="2" style="{style}">{"".join(rows)}</table>'


def format_swatch(rgb: Sequence[float]) -> str:
    """Format a legend's coloured square as HTML."""
    return f'<span style="color: {qt.QColor.fromRgbF(*rgb).name()}">&#9632;</span>&nbsp;'


def format_legend(entries: Iterable[tuple[str, Sequence[float]]]) -> str:
    """Format titles and their RGB fractions as a line of HTML."""
    return " &nbsp; ".join(format_swatch(rgb) + html.escape(title) for title, rgb in entries)


def format_number(value: float, digits: int = 4) -> str:
    """Round `value` to `digits` significant digits, avoiding an exponent below 1e9."""
    if math.isnan(value):
        return "undefined"
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e9 else f"{value:.{digits}g}"


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, such as "1 case" or "1,200 cases"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def capitalize_first(text: str) -> str:
    """Capitalize the first letter of `text`, leaving abbreviations in the rest unchanged."""
    return text[:1].upper() + text[1:]


def set_label_text(label: qt.QLabel, text: str) -> None:
    """Set the text of `label`, and hide it if `text` is empty."""
    label.text = text
    label.visible = bool(text)


def set_row_visible(field: qt.QWidget, visible: bool) -> None:
    """Show or hide `field` together with its label, which the .ui file names `<field>Label`."""
    field.visible = visible
    field.parent().findChild(qt.QLabel, f"{field.name}Label").visible = visible


def set_muted(label: qt.QLabel) -> None:
    """Style `label` as secondary text."""
    label.styleSheet = _MUTED_STYLE


def set_stale_text(label: qt.QLabel, stale_text: str, current_text: str = "") -> None:
    """Show `stale_text` highlighted if it is not empty, and otherwise `current_text` as secondary text."""
    style_sheet = f"padding: 2px; {WARNING_STYLE if stale_text else _MUTED_STYLE}"
    if label.styleSheet != style_sheet:
        label.styleSheet = style_sheet
    set_label_text(label, stale_text or current_text)


@contextmanager
def block_signals(widget: qt.QObject) -> Iterator[None]:
    """Suppress the signals of `widget` inside the block."""
    were_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(were_blocked)


def fill_combo(combo: qt.QComboBox, items: Sequence[ComboItem], selected_value: str) -> None:
    """List `items` and select `selected_value`, emitting no signal. An unchanged list is not rebuilt."""
    with block_signals(combo):
        if combo.property("listedItems") != repr(items):
            combo.setProperty("listedItems", repr(items))
            combo.clear()
            for row, (value, text, tooltip) in enumerate(items):
                combo.addItem(text, value)
                combo.setItemData(row, format_tooltip(tooltip), qt.Qt.ToolTipRole)
        combo.currentIndex = combo.findData(selected_value)


def fill_checkable_combo(combo: qt.QComboBox, items: Sequence[ComboItem], checked: Collection[str]) -> None:
    """List `items` in a ctkCheckableComboBox, and check those whose value is in `checked`."""
    fill_combo(combo, items, items[0][0] if items else "")
    with block_signals(combo):
        for row, (value, _, _) in enumerate(items):
            state = qt.Qt.Checked if value in checked else qt.Qt.Unchecked
            combo.setCheckState(combo.model().index(row, 0), state)


def get_checked_values(combo: qt.QComboBox) -> tuple[str, ...]:
    """Return the values of the checked items of a ctkCheckableComboBox."""
    return tuple(combo.itemData(index.row()) for index in combo.checkedIndexes())


def make_combo_items(values: Iterable[str], empty_text: str = "") -> list[ComboItem]:
    """Make items that display their values. With `empty_text`, an item for the value "" comes first."""
    items = [(value, value, "") for value in values]
    return [("", empty_text, ""), *items] if empty_text else items


def connect_combo(combo: qt.QComboBox, callback: Callable[[str], object]) -> None:
    """Call `callback` with the value of the item that the user selects."""
    combo.connect("currentIndexChanged(int)", lambda row: callback(combo.itemData(row) or ""))


def connect_button(button: qt.QAbstractButton, callback: Callable[[], object]) -> None:
    """Call `callback`, with no arguments, when `button` is clicked."""
    button.connect("clicked()", callback)


def ask_yes_no(prompt: str) -> bool:
    """Show `prompt` in a modal dialog, and return whether the user pressed Yes."""
    dialog = qt.QMessageBox(slicer.util.mainWindow())
    dialog.windowTitle = "Pancreas Radiomics"
    dialog.icon = qt.QMessageBox.Question
    dialog.textFormat = qt.Qt.PlainText
    dialog.text = prompt
    dialog.standardButtons = qt.QMessageBox.Yes | qt.QMessageBox.No
    response = dialog.exec_()
    dialog.deleteLater()
    return bool(response == qt.QMessageBox.Yes)


def ask_path(title: str, *, name_filter: str = "", save_as: str = "") -> Path | None:
    """Show a file dialog, and return the selected path, or None if the user cancels.

    Parameters
    ----------
    title
        The dialog's title.
    name_filter
        A Qt name filter, such as "Tables (*.csv)". Without it and `save_as`, a directory is selected.
    save_as
        The suggested name of a file to write. The dialog asks before an existing file is replaced.
    """
    dialog = qt.QFileDialog(slicer.util.mainWindow(), title, "", name_filter)
    if save_as:
        dialog.acceptMode = qt.QFileDialog.AcceptSave
        dialog.defaultSuffix = Path(save_as).suffix[1:]
        dialog.selectFile(save_as)
    else:
        dialog.fileMode = qt.QFileDialog.ExistingFile if name_filter else qt.QFileDialog.Directory
    path = Path(dialog.selectedFiles()[0]) if dialog.exec_() else None
    dialog.deleteLater()
    return path


def open_in_desktop(path: Path) -> None:
    """Open `path` with the desktop's default application. Under `--testing` nothing is opened."""
    if not slicer.app.testingEnabled():
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
