"""The controls for one clinical input of a model. An empty control means unknown, never absent or zero."""

import re
from collections.abc import Callable

import qt
import slicer

from PancreasRadiomicsLib.modelling.scoring.card import ModelInput

from ..state.scene_nodes import get_user_nodes
from .forms import capitalize_first, connect_button, connect_combo, fill_combo

type ValueCallback = Callable[[str], object]

_DECIMAL_COMMA_PATTERN = re.compile(r"[+-]?\d*,\d+")
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
#: For the form that holds the fields, since parsing it for each field is slow.
FINDING_BUTTON_STYLE = """
    QToolButton#finding { border: 1px solid rgba(128, 128, 128, 130); padding: 0 3px; }
    QToolButton#finding:checked { background: palette(highlight); color: palette(highlighted-text); }
"""


def normalize_decimal_mark(text: str) -> str:
    """Read "3,5" as "3.5". In "1,250" the comma may separate thousands, so the model is left to reject it."""
    is_decimal = _DECIMAL_COMMA_PATTERN.fullmatch(text) and not _THOUSANDS_PATTERN.fullmatch(text)
    return text.replace(",", ".") if is_decimal else text


class FindingField:
    """Three exclusive buttons for a finding that is present, absent or unknown."""

    def __init__(self, on_changed: ValueCallback) -> None:
        self.widget = _create_row()
        self.buttons = {}
        for value, text, tooltip in (
            ("yes", "Yes", "Present"),
            ("no", "No", "Absent"),
            ("", " ? ", "Unknown"),
        ):
            button = self.buttons[value] = qt.QToolButton()
            button.name = "finding"
            button.text = text
            button.toolTip = tooltip
            button.checkable = True
            button.autoExclusive = True
            connect_button(button, lambda value=value: on_changed(value))  # type: ignore[misc]
            self.widget.layout().addWidget(button)

    def set_value(self, value: str) -> None:
        self.buttons.get(value, self.buttons[""]).checked = True


class CategoryField:
    """A combo box of an input's categories."""

    def __init__(self, model_input: ModelInput, on_changed: ValueCallback) -> None:
        self.widget = qt.QComboBox()
        self.widget.setFixedWidth(2 * self.widget.fontMetrics().horizontalAdvance("Unknown"))
        categories = [(category, capitalize_first(category), "") for category in model_input.categories]
        self._items = [("", "Unknown", ""), *categories]
        connect_combo(self.widget, on_changed)

    def set_value(self, value: str) -> None:
        fill_combo(self.widget, self._items, value)


class NumberField:
    """A text field for a number. For a size, a menu takes the length of a ruler instead."""

    def __init__(self, model_input: ModelInput, on_changed: ValueCallback) -> None:
        self.widget = _create_row()
        self.edit = qt.QLineEdit()
        self.edit.placeholderText = "Unknown"
        self.edit.setFixedWidth(self.edit.fontMetrics().horizontalAdvance("Not measured") + 12)
        self.edit.connect(
            "textEdited(QString)", lambda text: on_changed(normalize_decimal_mark(text.strip()))
        )
        self.widget.layout().addWidget(self.edit)
        self._on_changed = on_changed
        if model_input.replaces:
            self.ruler_menu = qt.QMenu(self.widget)
            self.ruler_menu.connect("aboutToShow()", self._list_rulers)
            button = qt.QToolButton()
            button.icon = qt.QIcon(":/Icons/MarkupsLine.png")
            button.toolTip = "Take the length of a ruler."
            button.popupMode = qt.QToolButton.InstantPopup
            button.setMenu(self.ruler_menu)
            self.widget.layout().addWidget(button)

    def set_value(self, value: str) -> None:
        if normalize_decimal_mark(self.edit.text.strip()) != value:
            self.edit.text = value

    def _list_rulers(self) -> None:
        self.ruler_menu.clear()
        self.ruler_menu.addAction("Draw a ruler").connect("triggered()", self._draw_ruler)
        for ruler in get_user_nodes("vtkMRMLMarkupsLineNode"):
            if ruler.GetNumberOfDefinedControlPoints() == 2:
                text = f"{ruler.GetName().replace('&', '&&')}: {ruler.GetLineLengthWorld():.1f} mm"
                self.ruler_menu.addAction(text).connect(
                    "triggered()", lambda node=ruler: self._apply_ruler(node)
                )

    def _draw_ruler(self) -> None:
        ruler = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode")
        ruler.SetName(slicer.mrmlScene.GenerateUniqueName("Ruler"))
        ruler.CreateDefaultDisplayNodes()

        def on_point_defined(node: slicer.vtkMRMLMarkupsLineNode, _event: str) -> None:
            if node.GetNumberOfDefinedControlPoints() == 2:
                node.RemoveObserver(tag)
                self._apply_ruler(node)

        tag = ruler.AddObserver(ruler.PointPositionDefinedEvent, on_point_defined)
        slicer.modules.markups.logic().SetActiveList(ruler)
        # The markups logic's StartPlaceMode would place a point list instead.
        interaction_node = slicer.app.applicationLogic().GetInteractionNode()
        interaction_node.SetPlaceModePersistence(False)
        interaction_node.SetCurrentInteractionMode(interaction_node.Place)

    def _apply_ruler(self, ruler: slicer.vtkMRMLMarkupsLineNode) -> None:
        self._on_changed(f"{ruler.GetLineLengthWorld():.1f}")


type InputField = FindingField | CategoryField | NumberField


def create_input_field(model_input: ModelInput, on_changed: ValueCallback) -> InputField:
    """Create the control that fits the type of `model_input`."""
    if set(model_input.categories) == {"yes", "no"}:
        return FindingField(on_changed)
    if model_input.categories:
        return CategoryField(model_input, on_changed)
    return NumberField(model_input, on_changed)


def _create_row() -> qt.QWidget:
    widget = qt.QWidget()
    layout = qt.QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(1)
    return widget
