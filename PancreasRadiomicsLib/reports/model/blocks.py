"""The building blocks of a model report. A table is written both into the page and as CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from markupsafe import Markup

from ...modelling.evaluation.schema import Estimate
from ..page import embed_svg, format_number

type Cell = str | float | Estimate | None
type ColumnKind = Literal[
    "text", "identifier", "summary", "count", "number", "coefficient", "p", "decimal", "percent", "difference"
]

_UNDEFINED = "\N{EN DASH}"


class TableColumn(NamedTuple):
    """A column's heading, and how its cells are formatted. "summary" is right-aligned text."""

    title: str
    kind: ColumnKind = "text"

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("text", "identifier")


@dataclass(frozen=True)
class TableBlock:
    """A table. `name` is the stem of its CSV file, which holds every row even if the page shows fewer."""

    kind: ClassVar[str] = "table"
    name: str
    title: str
    columns: Sequence[TableColumn]
    rows: Sequence[Sequence[Cell]]
    footnote: str = ""
    max_shown_rows: int | None = None

    def format_rows(self) -> Iterator[list[tuple[str, str]]]:
        """Yield the text and the interval of each cell of the rows that the page shows."""
        for row in self.rows[: self.max_shown_rows]:
            yield [_format_cell(cell, column.kind) for cell, column in zip(row, self.columns, strict=True)]
        if hidden_count := len(self.rows) - len(self.rows[: self.max_shown_rows]):
            yield [
                (f"{hidden_count} more in tables/{self.name}.csv", ""),
                *[("", "")] * (len(self.columns) - 1),
            ]

    def to_csv_rows(self) -> list[list[str | float | None]]:
        """Return the header and the rows at full precision, with two further columns for each interval."""
        has_intervals = [
            any(isinstance(row[index], Estimate) for row in self.rows) for index in range(len(self.columns))
        ]
        header: list[str | float | None] = []
        for column, has_interval in zip(self.columns, has_intervals, strict=True):
            header += [column.title, f"{column.title}, low", f"{column.title}, high"][
                : 3 if has_interval else 1
            ]
        csv_rows = [header]
        for row in self.rows:
            csv_rows.append([])
            for cell, has_interval in zip(row, has_intervals, strict=True):
                csv_rows[-1] += (
                    cell if isinstance(cell, Estimate) else [cell, None, None][: 3 if has_interval else 1]
                )
        return csv_rows


@dataclass(frozen=True)
class FigureBlock:
    """A figure. `name` is the stem of its SVG file."""

    kind: ClassVar[str] = "figure"
    name: str
    description: str
    svg: str
    width_inches: float
    caption: str = ""

    @property
    def element(self) -> Markup:
        return embed_svg(self.svg, self.description, self.width_inches)


@dataclass(frozen=True)
class ListBlock:
    """A bulleted list."""

    kind: ClassVar[str] = "list"
    lines: Sequence[str]
    title: str = ""


#: A string is a paragraph.
type Block = str | TableBlock | FigureBlock | ListBlock


@dataclass(frozen=True)
class ReportSection:
    """A collapsible section. `summary` stays visible next to its title."""

    title: str
    blocks: Sequence[Block]
    summary: str = ""
    is_open: bool = False


def drop_empty_blocks(*blocks: Block | None) -> list[Block]:
    """Return those of `blocks` that have content."""
    return [block for block in blocks if block and not (isinstance(block, TableBlock) and not block.rows)]


def _format_cell(cell: Cell, kind: ColumnKind) -> tuple[str, str]:
    if isinstance(cell, str):
        return cell, ""
    value, low, high = cell if isinstance(cell, Estimate) else Estimate(cell)
    if value is None:
        return _UNDEFINED, ""
    if low is None or high is None:
        return _format_value(value, kind), ""
    if kind == "percent":
        return f"{value:.0%}", f"{100 * low:.0f}\N{EN DASH}{100 * high:.0f}"
    if kind in ("decimal", "difference"):
        return _format_value(value, kind), f"{low:.2f} to {high:.2f}"
    return _format_value(value, kind), f"{format_number(low)} to {format_number(high)}"


def _format_value(value: float, kind: ColumnKind) -> str:
    match kind:
        case "count":
            return f"{round(value, 1):,g}" if value < 1e5 else f"{value:,.0f}"
        case "coefficient":
            return f"{value:.6g}"
        case "p":
            return "< 0.001" if value < 0.001 else f"{value:.3f}"
        case "decimal":
            return f"{value:.3f}"
        case "difference":
            return f"{value:+.3f}"
        case "percent":
            return f"{value:.0%}"
        case _:
            return format_number(value)
