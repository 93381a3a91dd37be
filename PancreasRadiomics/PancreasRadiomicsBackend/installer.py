"""Installs the worker's packages, with the user's consent, before a job requires them."""

from collections.abc import Callable

import slicer

from PancreasRadiomicsLib import packages
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.warm_up import WARM_UP_TASKS

from .jobs import Job
from .steps import JobSteps, await_request

#: Shows a prompt, and returns whether the user agrees to the installation.
type ConsentCallback = Callable[[str], bool]


class PackagesMissing(InputError):
    """The worker's packages are not installed, and the user has not agreed to install them."""


def _make_packages_missing_error() -> PackagesMissing:
    return PackagesMissing(
        "The packages that PancreasRadiomics requires are not installed",
        code="packages_missing",
        remedy="install them in its panel, with logic.installPackages() in the Python console, or with "
        "'setup' in headless Slicer",
    )


class PackageInstaller:
    """Lets concurrent jobs share one prompt and one installation."""

    def __init__(self) -> None:
        self._job: Job[None] | None = None

    @property
    def prompt(self) -> str:
        return (
            "PancreasRadiomics needs some Python packages, such as numba and scikit-learn: about 250 MB to "
            "download and 1 GB on disk. They go into a directory of their own, "
            f"{packages.get_packages_directory()}, and Slicer's packages are not changed."
            "\n\nDownload and install them now?"
        )

    @property
    def is_running(self) -> bool:
        return self._job is not None and self._job.running

    def start(self, wheels: PathLike | None = None, ask_consent: ConsentCallback | None = None) -> Job[None]:
        """Start the installation, after `ask_consent` if it is given, or return the running one."""
        if self._job is None or not self._job.running:
            self._job = Job(self._install_packages(wheels, ask_consent))
        return self._job

    def ensure_installed(self, ask_consent: ConsentCallback | None) -> JobSteps[None]:
        """Install the packages if they are missing. In Slicer's `--testing` mode no consent is required."""
        if packages.are_packages_installed() and not self.is_running:
            return
        if slicer.app.testingEnabled():
            yield from self.start().await_result()
        elif ask_consent is not None or self.is_running:
            yield from self.start(ask_consent=ask_consent).await_result()
        else:
            raise _make_packages_missing_error()

    def _install_packages(
        self, wheels: PathLike | None, ask_consent: ConsentCallback | None
    ) -> JobSteps[None]:
        if packages.are_packages_installed():
            return
        if ask_consent is not None and not ask_consent(self.prompt):
            raise _make_packages_missing_error()
        yield from await_request(operations.INSTALL_PACKAGES(wheels))
        yield from await_request(operations.PREPARE_KERNELS())
        if slicer.util.mainWindow():  # The user's first click then finds the resident worker ready.
            for name in WARM_UP_TASKS:
                yield from await_request(operations.WARM_UP(name))


INSTALLER = PackageInstaller()
