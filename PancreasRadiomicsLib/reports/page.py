"""The frame of every HTML report: one file that needs no network and runs no script."""

import base64
import io
import math
import warnings
from functools import cache
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from ..version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Okabe and Ito's palette, which stays distinguishable under every common colour vision deficiency.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442", "#000000")
_SCREEN_DPI = 96


def render_page(template: str, *, title: str, synthetic: bool = False, **content: object) -> str:
    """Fill a file of `reports/templates` that extends `page.html`. All text in `content` is escaped.

    Templates have the filters `number(digits=3)` and `percent(decimals=0)`, which show a dash for NaN.
    """
    page = _get_environment().get_template(template)
    return page.render(title=title, synthetic=synthetic, version=__version__, **content)


def create_figure(width_inches: float, height_inches: float) -> "Figure":
    """Create a figure without pyplot's global state. A page is 10 inches wide."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_inches, height_inches), layout="constrained")


def escape_label(text: str) -> str:
    """Keep a user's text from being parsed as matplotlib's mathematics, or omitted from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def embed_figure(figure: "Figure", description: str) -> Markup:
    """Convert `figure` to an image element: PNG, or SVG if matplotlib's font lacks a character."""
    if _has_missing_glyphs(figure):
        return embed_svg(render_svg(figure), description, figure.get_figwidth())
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=1.5 * _SCREEN_DPI, metadata={"Software": None})
    return _make_image_element("png", png.getvalue(), description, figure.get_figwidth())


def render_svg(figure: "Figure") -> str:
    """Convert `figure` to the text of an SVG file."""
    import matplotlib as mpl

    svg = io.StringIO()
    # Text stays text, so that the viewer's fonts draw any script. The fixed salt makes the output
    # reproducible.
    with (
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "PancreasRadiomics"}),
        warnings.catch_warnings(),
    ):
        # matplotlib's font only measures the text here.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def embed_svg(svg: str, description: str, width_inches: float) -> Markup:
    """Convert the text of an SVG file to a self-contained image element."""
    return _make_image_element("svg+xml", svg.encode(), description, width_inches)


def format_number(value: float | None, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, or as a dash if it is undefined."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:#.{digits}g}"


def _format_percent(fraction: float | None, decimals: int = 0) -> str:
    return "\N{EN DASH}" if fraction is None or math.isnan(fraction) else f"{fraction:,.{decimals}%}"


def _make_image_element(subtype: str, data: bytes, description: str, width_inches: float) -> Markup:
    return Markup('<img src="data:image/{};base64,{}" alt="{}" width="{}">').format(
        subtype, base64.b64encode(data).decode("ascii"), description, round(width_inches * _SCREEN_DPI)
    )


def _has_missing_glyphs(figure: "Figure") -> bool:
    from matplotlib import font_manager
    from matplotlib.text import Text

    text = "".join(artist.get_text() for artist in figure.findobj(Text))
    if text.isascii():
        return False
    code_points = font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap()
    return any(not character.isascii() and ord(character) not in code_points for character in text)


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=format_number, percent=_format_percent)
    return environment
