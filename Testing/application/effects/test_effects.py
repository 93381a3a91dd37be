"""The Segment Editor effects and the Segment Statistics plugin, in the real Slicer application."""

import re
from pathlib import Path

import pytest

from support.slicer_app import run_script

RUNNER = Path(__file__).parents[1] / "backend" / "in_slicer" / "run_suites.py"


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["editor_checks", "seeded_effect_checks"])
def test_the_gui_suite_passes_with_a_clean_log(suite, tmp_path):
    completed = run_script(
        RUNNER, suite, main_window=True, timeout=900, environment={"PANEL_TEST_DIRECTORY": tmp_path}
    )
    output = completed.stdout + completed.stderr
    assert completed.returncode == 0, output
    assert not re.search(r"Traceback|\[VTK\]|ERR\||Warning: In|ERROR: In|Unable to get segment", output), (
        output
    )
