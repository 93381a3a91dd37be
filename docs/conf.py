"""Sphinx settings. Build the site with `sphinx-build docs build/site`."""

import re
from pathlib import Path

from sphinx.application import Sphinx

import PancreasRadiomicsLib as pr

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
BACKEND_DIRECTORY = PROJECT_DIRECTORY / "PancreasRadiomics" / "PancreasRadiomicsBackend"

project = "PancreasRadiomics"
release = pr.__version__
html_theme = "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "autoapi.extension"]
myst_heading_anchors = 4
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
add_module_names = False

# The `logic` classes import `slicer`, so they are parsed rather than imported.
autoapi_dirs = [str(BACKEND_DIRECTORY)]
autoapi_generate_api_docs = False
suppress_warnings = ["autoapi.python_import_resolution"]


def format_table_of_contents() -> str:
    """List the pages in the order of the README's table."""
    manual_table = (PROJECT_DIRECTORY / "README.md").read_text(encoding="utf-8").partition("## Manual")[2]
    pages = dict.fromkeys(re.findall(r"\]\(docs/([\w-]+)\.md\)", manual_table))
    return "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def format_library_reference() -> str:
    """List an autodoc directive for each public name."""
    directives = [
        f".. autoclass:: PancreasRadiomicsLib.{name}\n   :members:\n"
        if isinstance(getattr(pr, name), type)
        else f".. autofunction:: PancreasRadiomicsLib.{name}\n"
        for name in pr.__all__
    ]
    return "```{eval-rst}\n" + "\n".join(directives) + "```\n"


def format_logic_reference() -> str:
    """List an autoapi directive for each class that `PancreasRadiomicsLogic` inherits methods from."""
    directives = [
        f".. autoapiclass:: PancreasRadiomicsBackend.logic.{path.stem}.{class_name}\n   :members:\n"
        for path in sorted((BACKEND_DIRECTORY / "logic").glob("*_methods.py"))
        for class_name in re.findall(r"^class (\w+Methods)\b", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    return "```{eval-rst}\n" + "\n".join(directives) + "```\n"


def insert_generated_text(_app: Sphinx, _page_name: str, source: list[str]) -> None:
    source[0] = source[0].replace("<!-- table of contents -->", format_table_of_contents())
    source[0] = source[0].replace("<!-- library reference -->", format_library_reference())
    source[0] = source[0].replace("<!-- logic reference -->", format_logic_reference())


def setup(app: Sphinx) -> None:
    app.connect("source-read", insert_generated_text)
