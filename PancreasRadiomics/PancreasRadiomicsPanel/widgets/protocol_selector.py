"""A combo box of the bundled protocols and the user's custom one."""

import json

import qt

from PancreasRadiomicsLib.protocol.settings import Protocol

from ..state import catalogue
from ..state.session import PanelSession
from .forms import ask_path, connect_combo, fill_combo, format_count, format_tooltip
from .job_status import JobStatus

_OPEN_FILE = "(open)"
_NAME_FILTER = "Protocols and PyRadiomics parameter files (*.json *.toml *.yaml *.yml)"


class ProtocolSelector:
    """Fills `combo`, and makes its selection the session's protocol. `job_status` displays file errors."""

    def __init__(self, session: PanelSession, combo: qt.QComboBox, job_status: JobStatus) -> None:
        self._session = session
        self._combo = combo
        self._job_status = job_status
        connect_combo(combo, self._on_selected)
        # Selecting the protocol that is already displayed stops it from depending on the segments.
        combo.connect("activated(int)", lambda _: session.pin_protocol())

    def refresh(self) -> None:
        selection = self._session.selection
        items = []
        for name in catalogue.BUNDLED_PROTOCOL_NAMES:
            protocol = catalogue.get_bundled_protocol(name)
            items.append((name, protocol.display_title, f"{protocol.description} ({name})"))
        if custom_json := self._session.state.settings.custom_protocol_json:
            protocol = catalogue.parse_protocol_json(custom_json)
            items.append(("", f"{protocol.name} (custom)", protocol.description))
        fill_combo(
            self._combo, [*items, (_OPEN_FILE, "Open a protocol file...", "")], selection.protocol_name
        )
        protocol = selection.protocol
        summary = f"{protocol.name}, {format_count(len(protocol.columns), 'feature')}."
        self._combo.toolTip = format_tooltip(protocol.description, summary)

    def select_custom_protocol(self, protocol: Protocol) -> None:
        """Store `protocol` as the custom one, and select it. The model stays selected."""
        self._session.update_settings(
            protocol="",
            custom_protocol_json=json.dumps(protocol.to_dict()),
            model=self._session.selection.model_name,
        )

    def _on_selected(self, name: str) -> None:
        if name != _OPEN_FILE:
            self._session.update_settings(protocol=name)
            return
        if path := ask_path("Open a protocol", name_filter=_NAME_FILTER):
            job = self._session.logic.startLoadProtocol(path)
            self._job_status.track_job(job, "Reading the protocol", self.select_custom_protocol)
        self.refresh()
