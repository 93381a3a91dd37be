"""The Python examples of the modelling pages and the notebook run, and the pages match the code."""

import json
import re

import pytest

from PancreasRadiomicsLib import estimators
from PancreasRadiomicsLib.modelling.recipes.registry import get_recipes
from support.shared_data import ROOT

DOCS = ROOT / "docs"


@pytest.mark.slow
def test_the_notebook_runs_on_the_demo(demo_directory):
    notebook = json.loads((DOCS / "notebooks" / "pandas-and-scikit-learn.ipynb").read_text("utf-8"))
    namespace = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert namespace["result"].model.protocol.name == "ipmn-risk"
    assert namespace["aucs"].mean() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("page", ["models.md", "scikit-learn.md"])
def test_the_python_examples_run_on_the_demo(page, demo_directory):
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(block, namespace)
    assert namespace["result"].report.with_name("model.json").is_file()


def test_the_pages_list_every_recipe_with_its_defaults_and_every_estimator():
    page = (DOCS / "recipes.md").read_text("utf-8")
    for name, recipe in get_recipes().items():
        cells = re.search(rf"^\| `{name}` \|.*", page, re.MULTILINE)[0].split(" | ")
        assert cells[2] == ", ".join(f"`{selector}`" for selector in recipe.selectors)
        assert cells[3].startswith(f"`{recipe.classifiers[0]}`")
        assert cells[4].startswith(f"{recipe.repeats} \N{MULTIPLICATION SIGN} {recipe.folds} ")
    page = (DOCS / "scikit-learn.md").read_text("utf-8")
    assert [name for name in estimators.__all__ if f"`{name}" not in page] == []
