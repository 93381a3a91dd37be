"""Write the reference part of docs/features.md from the feature definitions and the bundled protocols.

Run `python -m scripts.feature_reference` after changing either. The text above the marker is not changed.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PancreasRadiomicsLib.files import write_text
from PancreasRadiomicsLib.protocol.catalogue import get_feature_class, list_feature_class_names
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols, load_protocol
from PancreasRadiomicsLib.protocol.titles import get_feature_title

PAGE = Path(__file__).resolve().parents[1] / "docs" / "features.md"
MARKER = "<!-- The rest is generated from the definitions: run `python -m scripts.feature_reference`. -->"


def render_page() -> str:
    """Return the page's text, with its reference part regenerated."""
    blocks = [MARKER, "## Classes", _format_class_index()]
    for class_name in list_feature_class_names():
        blocks += _iter_class_blocks(class_name)
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + "\n\n".join(blocks) + "\n"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _format_class_index() -> str:
    rows = []
    for class_name in list_feature_class_names():
        feature_class = get_feature_class(class_name)
        protocols = [
            name for name in list_bundled_protocols() if class_name in load_protocol(name).class_names
        ]
        rows.append(
            [
                f"[`{class_name}`](#{class_name.lower()})",
                feature_class.title,
                str(len(feature_class.features)),
                "yes" if feature_class.map_function else "",
                ", ".join(f"`{name}`" for name in protocols),
            ]
        )
    return format_table(["Class", "What it measures", "Features", "Maps", "Protocols"], rows)


def _iter_class_blocks(class_name: str) -> Iterator[str]:
    feature_class = get_feature_class(class_name)
    yield f"## {class_name}"
    yield f"**{feature_class.title}.** Source: {feature_class.source.rstrip('.')}."
    if feature_class.notation:
        yield feature_class.notation
    rows = [["Name", "Title", "Definition", "Unit", "IBSI", "Equals"]]
    for name, definition in feature_class.features.items():
        label = f"`{name}`" if definition.default else f"`{name}` †"
        title = get_feature_title(class_name, name)
        rows.append(
            [label, title, definition.formula, definition.unit, definition.ibsi, definition.duplicate_of]
        )
    used_columns = [cells for cells in zip(*rows, strict=True) if any(cells[1:])]
    header, *body = zip(*used_columns, strict=True)
    yield format_table(header, body)
    if feature_class.choices:
        yield "Choices:"
        yield "\n".join(f"- {choice}" for choice in feature_class.choices)


if __name__ == "__main__":
    write_text(PAGE, render_page())
