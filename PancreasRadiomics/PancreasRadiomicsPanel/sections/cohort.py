"""Cohort: the case list, mask review, extraction and stability."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import qt

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsLib.cohort.growth_summary import GrowthSummary
from PancreasRadiomicsLib.cohort.review import ReviewSummary
from PancreasRadiomicsLib.cohort.summary import CohortSummary, DiscoverySummary
from PancreasRadiomicsLib.images.segments.conventions import LABEL_CONVENTIONS
from PancreasRadiomicsLib.io.tables.table import Table
from PancreasRadiomicsLib.modelling.scoring.input_checks import OVERRIDABLE_CODES
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.worker import operations

from ..error_formatting import format_cohort_error
from ..state.session import PanelSession
from ..state.study import StudyRunner, is_feature_table, suggest_results_directory
from ..titles import CHECK_TITLES, MASK_ALIGNMENT_ITEMS, ROLE_TITLES
from ..widgets.cohort.case_source import CaseSourceField, format_discovery
from ..widgets.cohort.listed_case import ListedCaseLoader
from ..widgets.cohort.mask_review import MaskReview
from ..widgets.cohort.table_watcher import TableWatcher
from ..widgets.forms import (
    ask_path,
    ask_yes_no,
    fill_checkable_combo,
    fill_combo,
    format_count,
    open_in_desktop,
    set_label_text,
)
from ..widgets.table_model import ColumnSpec, LazyTableModel
from .base import PanelSection

_COLUMNS = (ColumnSpec("Case", "PANCREAS-0000"), ColumnSpec("Status"))
_MAX_BUTTON_ID_LENGTH = 24
#: A few features are undefined in ordinary cases, such as the eccentricity when no pixel is marked.
_MAX_UNDEFINED_FRACTION = 0.02
_EXCLUDED_STATUS = "Excluded at mask review"


class CohortSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Cohort")
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer, format_cohort_error)
        self.case_job_status = self.add_job_status(ui.caseStatusContainer, format_cohort_error)
        self.case_list = TableWatcher(
            self.add_job_status(ui.listStatusContainer, format_cohort_error), "case list"
        )
        self.table_model = LazyTableModel(
            ui.caseTable,
            _COLUMNS,
            lambda case_id: [case_id, self._get_status(case_id)],
            lambda case_id: [case_id, self._source_names.get(case_id, ""), self._get_status(case_id)],
        )
        self.table_model.connect_selection(session.schedule_refresh)
        self._table: Table | None = None
        self._case_ids: list[str] = []
        self._open_questions: dict[str, str] = {}
        self._source_names: dict[str, str] = {}
        self._loader = ListedCaseLoader(session, self.case_job_status)
        self.review = MaskReview(session, ui, self._loader, self.case_job_status)
        self._source_field = CaseSourceField(ui, self.job_status, self._select_cases)
        self._name_edits = {role: getattr(ui, f"{role}Name") for role in ROLE_TITLES if role != "roi"}
        for edit in self._name_edits.values():
            edit.connect("textEdited(QString)", self._store_segment_names)
        self.bind_settings(
            output_directory=ui.outputPath,
            synthetic=ui.syntheticCheck,
            label_convention=ui.conventionCombo,
            cohort_mask_alignment=ui.alignmentCombo,
            cohort_same_study=ui.sameStudyCheck,
            cohort_allowed_warnings=ui.allowCombo,
        )
        ui.caseTable.connect("doubleClicked(QModelIndex)", self._load_case)
        self.case_job_status.connect_button(ui.saveCaseButton, self._save_case)
        for button, action in (
            (ui.tutorialButton, self._create_tutorial_data),
            (ui.reviewButton, self._review_masks),
            (ui.extractButton, self._extract_features),
            (ui.stabilityButton, lambda: self._start_run(self.study.start_stability, "Perturbing cases")),
            (
                ui.stabilityReportButton,
                lambda: open_in_desktop(self.study.stability_directory / "report.html"),
            ),
            (ui.growthButton, self._measure_growth),
            (ui.growthReportButton, lambda: open_in_desktop(self.study.growth_directory / "report.html")),
            (ui.openListButton, lambda: open_in_desktop(Path(self.settings.case_list_path))),
            (ui.openDirectoryButton, lambda: open_in_desktop(self.study.directory)),
        ):
            self.job_status.connect_button(button, action)

    @property
    def study(self) -> StudyRunner:
        return StudyRunner(self.session.logic, self.settings)

    def refresh(self) -> None:
        super().refresh()
        self.review.refresh()
        if self.widget.collapsed:
            return
        ui = self.ui
        settings = self.settings
        self._source_field.show_path(settings.case_list_path)
        self._show_options()
        self.case_list.watch_file(self.study, settings.case_list_path)
        self._show_cases()
        ui.protocolLabel.text = (
            f"Protocol, as selected under Case: {self.session.selection.protocol.display_title}"
        )
        ui.saveCaseButton.visible = bool(settings.listed_case_id) and not self.review.cases
        case_id = settings.listed_case_id[:_MAX_BUTTON_ID_LENGTH].replace("&", "&&")
        ui.saveCaseButton.text = f"Save the edits of {case_id} and extract"
        table = self.case_list.table
        is_idle = not self.session.study_running
        for button in (
            ui.reviewButton,
            ui.extractButton,
            ui.stabilityButton,
            ui.growthButton,
            ui.saveCaseButton,
        ):
            button.enabled = is_idle and not (table and is_feature_table(table))
        ui.sourceFields.enabled = ui.tutorialButton.enabled = is_idle
        ui.tutorialButton.visible = not settings.case_list_path
        ui.openListButton.visible = table is not None
        output_directory = Path(settings.output_directory)
        ui.stabilityReportButton.visible = (output_directory / "stability" / "report.html").is_file()
        ui.growthReportButton.visible = (output_directory / "follow-up" / "report.html").is_file()
        ui.openDirectoryButton.enabled = bool(settings.output_directory) and output_directory.is_dir()

    def close(self) -> None:
        super().close()
        self.review.close()

    @property
    def _has_current_run(self) -> bool:
        """Whether the last run was over the case list as it is now."""
        settings = self.settings
        return (
            bool(settings.last_run_protocol) and settings.last_run_list_version == self.case_list.file_version
        )

    def _show_options(self) -> None:
        ui = self.ui
        settings = self.settings
        for role, edit in self._name_edits.items():
            if edit.text != settings.segment_names.get(role, ""):
                edit.text = settings.segment_names.get(role, "")
        conventions = [(name, convention.title, "") for name, convention in LABEL_CONVENTIONS.items()]
        fill_combo(ui.conventionCombo, [("", "None", ""), *conventions], settings.label_convention)
        fill_combo(ui.alignmentCombo, MASK_ALIGNMENT_ITEMS, settings.cohort_mask_alignment)
        checks = [(code, CHECK_TITLES.get(code, code), code) for code in OVERRIDABLE_CODES]
        fill_checkable_combo(ui.allowCombo, checks, settings.cohort_allowed_warnings)

    def _show_cases(self) -> None:
        table = self.case_list.table
        if table is not self._table:
            self._table = table
            self._case_ids = _get_column(table, "case_id")
            self._open_questions = dict(zip(self._case_ids, _get_column(table, "to_do"), strict=False))
            self._source_names = dict(zip(self._case_ids, _get_column(table, "found_as"), strict=False))
        case_ids = list(self.review.cases) or self._case_ids
        self.table_model.set_keys(case_ids)
        self.ui.caseTable.visible = bool(case_ids)
        case_id = self.table_model.selected_key
        if case_id:
            text = " ".join((f"{case_id}: {self._get_status(case_id)}", self._source_names.get(case_id, "")))
        else:
            text = f"{format_count(len(case_ids), 'case')}. Double-click one to load it." if case_ids else ""
        set_label_text(self.ui.caseLabel, text)

    def _get_status(self, case_id: str) -> str:
        settings = self.settings
        if reviewed_case := self.review.cases.get(case_id):
            decision = reviewed_case.decision.capitalize() or (
                "Flagged" if reviewed_case.flags else "Undecided"
            )
            return " ".join((f"{decision}.", *reviewed_case.messages))
        if not self._has_current_run:
            return self._open_questions.get(case_id) or "Listed"
        if case_id in settings.failed_cases:
            return f"Failed: {settings.failed_cases[case_id]}"
        return settings.case_warnings.get(case_id) or f"Measured ({settings.last_run_protocol})"

    def _store_segment_names(self, _text: str) -> None:
        self.session.update_settings(
            segment_names={role: edit.text for role, edit in self._name_edits.items()}
        )

    def _select_cases(self, path: Path) -> None:
        self.review.end_review()
        changes: dict[str, Any] = {
            "output_directory": str(suggest_results_directory(path, self.settings.output_directory)),
            "image_directory": str(path) if path.is_dir() else "",
            "listed_case_id": "",
            "last_run_protocol": "",
            "failed_cases": {},
            "case_warnings": {},
        }

        def use_case_list(summary: DiscoverySummary) -> str:
            self.session.update_settings(case_list_path=str(summary.out), **changes)
            return format_discovery(summary)

        study = StudyRunner(self.session.logic, replace(self.settings, **changes))
        earlier_list = study.find_latest_case_list() if path.is_dir() else None
        if earlier_list and _confirm_reuse(earlier_list):
            path = earlier_list
        if path.is_dir():
            self.job_status.track_job(
                study.start_discovery(path, "cases"), "Looking for cases", use_case_list
            )
        else:
            self.job_status.discard_job()
            self.session.update_settings(case_list_path=str(path), **changes)

    def _create_tutorial_data(self) -> None:
        directory = ask_path("Name a new directory for the tutorial data", save_as="pancreas-tutorial")
        if directory is None:
            return

        def select_cohort(cohort_directories: tuple[Path, Path]) -> None:
            self.session.update_settings(synthetic=True)
            self._select_cases(cohort_directories[0])

        job = self.session.logic.startRequest(operations.WRITE_TUTORIAL_DATA(directory))
        self.job_status.track_job(self.session.track_study_job(job), "Generating phantoms", select_cohort)

    def _load_case(self, index: qt.QModelIndex) -> None:
        self.case_job_status.run_action(self._loader.load_case, self.table_model.keys[index.row()])

    def _save_case(self) -> None:
        self._loader.save_case(lambda: self.job_status.run_action(self._extract_features))

    def _review_masks(self) -> None:
        def begin_review(summary: ReviewSummary) -> str:
            self.review.begin_review(summary)
            return f"Flagged {summary.flagged:,} of {format_count(len(summary.cases), 'case')}."

        protocol = self.session.pin_protocol()
        self.job_status.track_writing_job(
            lambda overwrite: self.session.track_study_job(self.study.start_review(protocol, overwrite)),
            "Checking the masks",
            begin_review,
        )

    def _extract_features(self) -> None:
        self._start_run(self.study.start_extraction, "Measuring cases")

    def _measure_growth(self) -> None:
        self.review.end_review()
        self.job_status.track_writing_job(
            lambda overwrite: self.session.track_study_job(self.study.start_growth(overwrite)),
            "Measuring growth",
            _format_growth,
        )

    def _start_run(self, start_job: Callable[[Protocol, bool], Job[CohortSummary]], title: str) -> None:
        protocol = self.session.pin_protocol()
        self.review.end_review()
        self.case_list.watch_file(self.study, self.settings.case_list_path)
        self.job_status.track_writing_job(
            lambda overwrite: self.session.track_study_job(start_job(protocol, overwrite)),
            title,
            partial(self._store_run, protocol, self.case_list.file_version),
        )

    def _store_run(self, protocol: Protocol, list_version: str, summary: CohortSummary) -> str:
        # A stability run reports no feature warnings, so those of the extraction remain.
        keeps_warnings = (
            summary.report and self._has_current_run and self.settings.last_run_protocol == protocol.name
        )
        self.session.update_settings(
            last_run_protocol=protocol.name,
            last_run_list_version=list_version,
            failed_cases={case_id: format_cohort_error(error) for case_id, error in summary.errors.items()},
            case_warnings=(self.settings.case_warnings if keeps_warnings else {})
            | _format_case_warnings(summary, len(protocol.columns)),
        )
        self.table_model.select_key(next(iter(summary.errors), None))
        return _format_run(summary)


def _get_column(table: Table | None, name: str) -> list[str]:
    return table.get_text(name) if table and table.find_column(name) else []


def _confirm_reuse(case_list_path: Path) -> bool:
    return ask_yes_no(
        f"This directory already has a case list, {case_list_path.name}, with any edits that you saved. "
        "Continue with it?\n\nPress No to generate a new list from the files that are in the directory now."
    )


def _format_case_warnings(summary: CohortSummary, feature_count: int) -> dict[str, str]:
    """Return the status of each case that is excluded, or has warnings or undefined features."""
    statuses = dict.fromkeys(summary.excluded, _EXCLUDED_STATUS)
    for case_id in (*summary.warnings, *summary.undefined_counts):
        undefined_count = summary.undefined_counts.get(case_id, 0)
        warnings = summary.warnings.get(case_id, ())
        status = "Flagged" if warnings else "Measured"
        if undefined_count > _MAX_UNDEFINED_FRACTION * feature_count:
            status = "Incomplete"
        details = [f"{format_count(undefined_count, 'feature')} empty."] if undefined_count else []
        statuses[case_id] = " ".join((f"{status}:", *details, *warnings))
    return statuses


def _format_growth(summary: GrowthSummary) -> str:
    rows = [row for row in summary.rows if "diameter_growth_mm_per_year" in row]
    patients = format_count(len({row["patient_id"] for row in rows}), "patient")
    increase_count = sum(row.get("diameter_trend") == "increase" for row in rows)
    sentences = [
        f"Measured the growth of {format_count(len(rows), 'lesion')} in {patients}.",
        f"Grown beyond measurement noise: {increase_count:,}. The table is {summary.out.name}/growth.csv.",
    ]
    if summary.failed:
        patient_id, message = next(iter(summary.failed.items()))
        sentences.append(f"Failed: {format_count(len(summary.failed), 'patient')}. {patient_id}: {message}")
    return " ".join(sentences)


def _format_run(summary: CohortSummary) -> str:
    measured_count = summary.cases - len(summary.errors) - len(summary.excluded)
    reused = f" ({summary.reused:,} were up to date)" if summary.reused else ""
    sentences = [f"Measured {measured_count:,} of {format_count(summary.cases, 'case')}{reused}."]
    counts = {
        "Excluded at mask review": len(summary.excluded),
        "With empty features": len(summary.undefined_counts),
        "With quality warnings": summary.flagged,
        "Failed": len(summary.errors),
    }
    sentences += [f"{title}: {count:,}." for title, count in counts.items() if count]
    if summary.report:
        stable = summary.stable
        sentences.append(
            "Too few cases for an ICC." if stable is None else f"{len(stable):,} features are stable."
        )
    return " ".join(sentences)
