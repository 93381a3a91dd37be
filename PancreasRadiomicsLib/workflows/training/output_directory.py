"""The directory that `train` and `validate` write."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...cohort.outputs import hash_source, list_paths
from ...files import PathLike, check_output_path, open_atomic_path
from ...io.tables.table import write_rows
from ...modelling.dataset import Dataset
from ...modelling.evaluation.result import Columns, Evaluation
from ...modelling.serialization.model_file import Model, get_private_path, serialize_model
from ..synthetic_data import is_marked_synthetic

_METRICS_FILE = "metrics.json"
_MODEL_FILE = "model.json"
_REPORT_FILE = "report.html"
_RESULT_FILES = (_METRICS_FILE, _MODEL_FILE, _REPORT_FILE, "predictions.csv", "repeats.csv", "holdout.csv")
#: A stale file is removed only if the previous run lists it and it has such a name.
_REMOVABLE_FILE = re.compile(
    r"(figures/[\w-]+\.svg|tables/[\w-]+\.csv|(holdout|repeats)\.csv|model(\.private)?\.json)"
)


def is_synthetic(table: object) -> bool:
    """Return whether `table` is a file in the demo's directory, so that whatever is made from it says so."""
    return isinstance(table, str | os.PathLike) and is_marked_synthetic(Path(table).parent)


@dataclass(frozen=True)
class OutputDirectory:
    """Where one job writes its results.

    Attributes
    ----------
    job_digests
        The job's settings with its input paths, and with its data. A previous run is the same job if it
        shares either, so a corrected table and a moved study can both be rerun.
    previous_files
        The files of the run that is being replaced.
    """

    path: Path
    job_digests: list[str]
    overwrite: bool
    input_paths: list[PathLike]
    previous_files: list[str]
    is_same_job: bool

    @classmethod
    def prepare(
        cls,
        out: PathLike,
        settings: Mapping[str, object],
        dataset: Dataset,
        inputs: Iterable[object],
        *,
        overwrite: bool,
    ) -> "OutputDirectory":
        """Identify the job, and raise `InputError` if its results would replace anything else."""
        path = Path(out)
        input_paths = list_paths(inputs)
        model_paths = [
            Path(input_path) / _MODEL_FILE for input_path in input_paths if Path(input_path).is_dir()
        ]
        data = hashlib.sha256(dataset.y.tobytes() + "\n".join(dataset.case_ids).encode())
        data.update(np.ascontiguousarray(dataset.table[list(dataset.features)].to_numpy(float)).tobytes())
        sources = filter(None, (hash_source(input_paths, path), data.hexdigest()))
        digests = [_hash_json([settings, dataset.classes, source]) for source in sources]
        previous = _read_previous_metrics(path)
        is_same_job = not set(digests).isdisjoint(map(str, _get_list(previous, "job")))
        if "job" not in previous:  # Version 1 recorded only the settings.
            is_same_job = _has_same_stored_settings(previous, settings, dataset)
        previous_files = [
            name for name in map(str, _get_list(previous, "files")) if _REMOVABLE_FILE.fullmatch(name)
        ]
        directory = cls(path, digests, overwrite, [*input_paths, *model_paths], previous_files, is_same_job)
        for name in _RESULT_FILES:
            directory._check_file(name)
        return directory

    def write(self, result: Evaluation, model: Model | None, tables: Mapping[str, Columns]) -> Evaluation:
        """Write the report, the metrics, `tables` and `model`. No file is replaced until all are complete."""
        from ...reports.model.report import render_model_report

        report = render_model_report(result)
        texts = {_REPORT_FILE: report.page} | {
            f"figures/{name}.svg": svg for name, svg in report.figures.items()
        }
        if model is not None:
            texts[_MODEL_FILE], private_text = serialize_model(model)
            if private_text:
                texts[get_private_path(_MODEL_FILE).name] = private_text
        rows = {
            name: [list(columns), *zip(*columns.values(), strict=True)]
            for name, columns in {"predictions.csv": result.predictions, **tables}.items()
        }
        rows |= {f"tables/{name}.csv": list(table) for name, table in report.tables.items()}
        metrics = result.metrics.copy()
        metrics["job"] = self.job_digests
        metrics["files"] = sorted([*texts, *rows])
        for name in metrics["files"]:
            self._check_file(name)
        with ExitStack() as stack:
            for name, (header, *body) in rows.items():
                write_rows(stack.enter_context(open_atomic_path(self.path / name)), header, body)
            # The last file to be opened is the first to be renamed, so a killed run can be identified and
            # rerun.
            texts[_METRICS_FILE] = json.dumps(metrics, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
            for name, text in texts.items():
                stack.enter_context(open_atomic_path(self.path / name)).write_text(text, "utf-8", newline="")
        for name in set(self.previous_files) - set(metrics["files"]):
            with suppress(OSError):
                (self.path / name).unlink()
        return replace(result, metrics=metrics, report=self.path / _REPORT_FILE)

    def _check_file(self, name: str) -> None:
        check_output_path(
            self.path / name,
            overwrite=self.overwrite,
            is_same_job=lambda _: self.is_same_job,
            input_paths=self.input_paths,
        )


def _hash_json(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _read_previous_metrics(directory: Path) -> Mapping[str, object]:
    with suppress(OSError, ValueError, RecursionError):
        content = json.loads((directory / _METRICS_FILE).read_bytes())
        if isinstance(content, dict):
            return content
    return {}


def _get_list(metrics: Mapping[str, object], key: str) -> list[object]:
    value = metrics.get(key)
    return value if isinstance(value, list) else []


def _has_same_stored_settings(
    previous: Mapping[str, object], settings: Mapping[str, object], dataset: Dataset
) -> bool:
    stored_settings = previous.get("settings", {"model": previous.get("model")})
    class_sizes = dict(
        zip(dataset.classes, np.bincount(dataset.y, minlength=len(dataset.classes)).tolist(), strict=True)
    )
    return (
        isinstance(stored_settings, dict)
        and previous.get("classes") == class_sizes
        and all(settings.get(key) == value for key, value in stored_settings.items())
    )
