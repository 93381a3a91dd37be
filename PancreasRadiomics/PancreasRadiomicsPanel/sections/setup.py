"""The offer to install the worker's packages, which is displayed until they are installed."""

from pathlib import Path

from ..state.session import PanelSession
from ..widgets.forms import ask_path, ask_yes_no, connect_button
from .base import PanelSection


class SetupSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Setup")
        self.job_status = self.add_job_status(self.ui.statusContainer, str)
        connect_button(self.ui.installButton, self._install_packages)
        connect_button(self.ui.wheelsButton, self._install_from_directory)
        session.logic.confirmInstall = ask_yes_no

    def refresh(self) -> None:
        logic = self.session.logic
        self.widget.visible = self.job_status.running or not logic.packagesReady
        if not logic.packagesReady:
            self.ui.explanationLabel.text = logic.installPrompt.partition("\n")[0]
        self.ui.installButton.enabled = self.ui.wheelsButton.enabled = not self.job_status.running

    def close(self) -> None:
        super().close()
        self.session.logic.confirmInstall = None

    def _install_packages(self, wheel_directory: Path | None = None) -> None:
        self.job_status.track_job(self.session.logic.startInstall(wheel_directory), "Installing")

    def _install_from_directory(self) -> None:
        if wheel_directory := ask_path("Select the directory of wheels"):
            self._install_packages(wheel_directory)
