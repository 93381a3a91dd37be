"""The base class of the panel's sections: a form whose widgets are bound to the settings."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ctk
import qt

from ..error_formatting import ErrorFormatter, format_case_error
from ..state.session import PanelSession
from ..state.settings import PanelSettings
from ..widgets.forms import block_signals, connect_combo, get_checked_values, load_form
from ..widgets.job_status import JobStatus

#: For each widget class, the property that holds its value and the signal that reports a change.
_VALUE_PROPERTIES = {
    "QLineEdit": ("text", "textChanged(QString)"),
    "ctkSearchBox": ("text", "textChanged(QString)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QCheckBox": ("checked", "toggled(bool)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}


class _Binding(NamedTuple):
    widget: qt.QWidget
    property_name: str
    setting_name: str


class PanelSection:
    """One .ui file. A subclass connects its buttons, and extends `refresh` to display the session."""

    def __init__(self, session: PanelSession, form_name: str) -> None:
        self.session = session
        self.widget, self.ui = load_form(form_name)
        # A collapsible button would otherwise never be narrower than its contents' preferred width.
        self.widget.setSizePolicy(qt.QSizePolicy.Preferred, self.widget.sizePolicy.verticalPolicy())
        self.job_statuses: list[JobStatus] = []
        self._bindings: list[_Binding] = []
        self._collapsibles = {
            widget.name: widget
            for widget in vars(self.ui).values()
            if isinstance(widget, ctk.ctkCollapsibleButton | ctk.ctkCollapsibleGroupBox)
        }
        self.collapsed_by_default = {name: widget.collapsed for name, widget in self._collapsibles.items()}
        for name, widget in self._collapsibles.items():
            widget.connect("toggled(bool)", partial(self._on_toggled, name))

    @property
    def settings(self) -> PanelSettings:
        return self.session.state.settings

    def refresh(self) -> None:
        """Display the settings in the bound widgets, and collapse or expand the groups."""
        for widget, property_name, setting_name in self._bindings:
            value = getattr(self.settings, setting_name)
            if getattr(widget, property_name) != value:
                with block_signals(widget):
                    setattr(widget, property_name, value)
        for name, widget in self._collapsibles.items():
            if widget.collapsed != self._is_collapsed(name):
                widget.collapsed = self._is_collapsed(name)

    def set_collapsed(self, name: str, collapsed: bool) -> None:
        self.session.state.update_settings(collapsed={**self.settings.collapsed, name: collapsed})
        self.session.schedule_refresh()

    def bind_settings(self, **widgets: qt.QWidget) -> None:
        """Bind each widget to the setting that its keyword names. The subclass fills the combo boxes."""
        for setting_name, widget in widgets.items():
            self._bind_setting(setting_name, widget)

    def add_job_status(
        self, container: qt.QWidget, format_error: ErrorFormatter = format_case_error
    ) -> JobStatus:
        job_status = JobStatus(container, self.session.schedule_refresh, format_error)
        self.job_statuses.append(job_status)
        return job_status

    def discard_jobs(self) -> None:
        """Discard this section's running jobs and clear their messages."""
        for job_status in self.job_statuses:
            job_status.discard_job()

    def close(self) -> None:
        self.discard_jobs()

    def _bind_setting(self, setting_name: str, widget: qt.QWidget) -> None:
        update_setting: Callable[[object], None] = partial(self._update_setting, setting_name)
        if widget.className() == "QComboBox":
            connect_combo(widget, update_setting)
        elif widget.className() == "ctkCheckableComboBox":
            widget.connect("checkedIndexesChanged()", lambda: update_setting(get_checked_values(widget)))
        else:
            property_name, signal = _VALUE_PROPERTIES[widget.className()]
            self._bindings.append(_Binding(widget, property_name, setting_name))
            widget.connect(signal, update_setting)

    def _update_setting(self, setting_name: str, value: object) -> None:
        self.session.update_settings(**{setting_name: value})

    def _is_collapsed(self, name: str) -> bool:
        return bool(self.settings.collapsed.get(name, self.collapsed_by_default[name]))

    def _on_toggled(self, name: str, is_expanded: bool) -> None:
        if is_expanded == self._is_collapsed(name):
            self.set_collapsed(name, not is_expanded)
