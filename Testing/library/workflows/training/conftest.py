import pytest

from support.study_files import run_command, write_study


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    """The output of `train`. Its parent holds the tables."""
    directory = tmp_path_factory.mktemp("training")
    options = {
        "label": "label",
        "recipe": "logistic",
        "predictors": ["age", "sex"],
        "site": "site",
        "readers": "reader",
    }
    status = run_command(
        "train", **write_study(directory, 0), **options, repeats=2, licence="CC0", out=directory / "out"
    )
    assert status == 0
    return directory / "out"
