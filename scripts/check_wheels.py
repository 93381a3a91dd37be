"""Check that the worker's packages resolve as wheels on every supported platform. Requires a package index.

Run as `python -m scripts.check_wheels`. The exit status is 1 if a platform fails.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from PancreasRadiomicsLib.packages import get_requirements

_MANYLINUX_TAGS = [f"manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)] + ["manylinux2014_x86_64"]
#: For each system, its `sys.platform` and the wheel tags that its oldest supported release accepts.
PLATFORMS = {
    "Linux": ("linux", _MANYLINUX_TAGS),
    "Windows": ("win32", ["win_amd64"]),
    "macOS x86-64": ("darwin", ["macosx_13_0_x86_64"]),
}
_PIP_OPTIONS = ("--dry-run", "-qq", "--ignore-installed", "--only-binary=:all:", "--python-version=3.12")
_REPORTED_PACKAGES = ("numba", "numpy", "scipy", "scikit-learn", "simpleitk")


def resolve_versions(requirements: list[Requirement], tags: list[str]) -> dict[str, str]:
    """Return the version of each package that pip would install."""
    with tempfile.TemporaryDirectory() as temp_directory:
        report_path = Path(temp_directory) / "report.json"
        argv = [sys.executable, "-m", "pip", "install", *_PIP_OPTIONS]
        argv += ["--target", temp_directory, "--report", str(report_path)]
        argv += [f"--platform={tag}" for tag in tags]
        argv += [f"{requirement.name}{requirement.specifier}" for requirement in requirements]
        subprocess.run(argv, check=True)
        entries = json.loads(report_path.read_text(encoding="utf-8"))["install"]
    return {entry["metadata"]["name"].lower(): entry["metadata"]["version"] for entry in entries}


def resolve_platform(platform: str, tags: list[str]) -> dict[str, str]:
    requirements = [
        requirement
        for requirement in map(Requirement, get_requirements())
        if not requirement.marker or requirement.marker.evaluate({"sys_platform": platform})
    ]
    return resolve_versions(requirements, tags)


def main() -> int:
    exit_status = 0
    for system, (platform, tags) in PLATFORMS.items():
        try:
            versions = resolve_platform(platform, tags)
        except subprocess.CalledProcessError:
            print(f"{system}: FAILED")
            exit_status = 1
        else:
            summary = ", ".join(f"{name} {versions[name]}" for name in _REPORTED_PACKAGES)
            print(f"{system}: {len(versions)} wheels; {summary}")
    return exit_status


if __name__ == "__main__":
    raise SystemExit(main())
