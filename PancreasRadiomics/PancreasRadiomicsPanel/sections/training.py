"""Cohort, step 2: train and cross-validate a model."""

from collections.abc import Sequence
from pathlib import Path

from PancreasRadiomicsLib.modelling.evaluation.result import Evaluation
from PancreasRadiomicsLib.modelling.recipes.registry import (
    COMPARISON_LEVELS,
    INTERVAL_METHODS,
    Recipe,
    get_recipes,
)

from ..state.session import PanelSession
from ..widgets.forms import fill_combo, make_combo_items, open_in_desktop, set_row_visible
from ..widgets.model_selector import select_model_file
from .modelling import ModellingSection

_BASELINE_RECIPE = "logistic"


class TrainingSection(ModellingSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Training")
        ui = self.ui
        self._score_combos = {"fluid_score": ui.fluidCombo, "neutrophil_score": ui.neutrophilCombo}
        self.bind_settings(
            clinical_table_path=ui.tablePath,
            id_column=ui.idColumnEdit,
            outcome_column=ui.outcomeCombo,
            positive_classes=ui.positiveCombo,
            predictors=ui.predictorsCombo,
            recipe=ui.recipeCombo,
            patient_column=ui.patientCombo,
            site_column=ui.siteCombo,
            combat=ui.combatCheck,
            selector=ui.selectorCombo,
            classifier=ui.classifierCombo,
            fold_count=ui.foldsSpin,
            repeat_count=ui.repeatsSpin,
            training_seed=ui.seedSpin,
            comparisons=ui.comparisonsCombo,
            interval_method=ui.intervalCombo,
            holdout_column=ui.holdoutCombo,
            holdout_values=ui.holdoutValuesCombo,
            holdout_from=ui.holdoutFromEdit,
            reader_columns=ui.readersCombo,
            licence=ui.licenceEdit,
            use_stability=ui.useStabilityCheck,
            **self._score_combos,
        )
        self.job_status.connect_button(ui.trainButton, self._train_model)
        self.job_status.connect_button(
            ui.reportButton, lambda: open_in_desktop(Path(self.settings.training_report_path))
        )

    @property
    def recipe(self) -> Recipe:
        """The selected recipe, or else the one of the protocol's paper."""
        recipes = get_recipes()
        names = (
            self.settings.recipe,
            self.session.selection.protocol.name.removesuffix("-edited"),
            _BASELINE_RECIPE,
        )
        return next(recipes[name] for name in names if name in recipes)

    def refresh(self) -> None:
        super().refresh()
        if not self.is_displayed:
            return
        self.watch_clinical_table(self.study.training_source)
        self._show_columns()
        self._show_recipe()
        self.ui.trainButton.enabled = not self.session.study_running
        report_path = Path(self.settings.training_report_path)
        belongs_to_study = report_path.parent.parent == Path(self.settings.output_directory).expanduser()
        self.ui.reportButton.enabled = bool(self.settings.training_report_path) and belongs_to_study
        if not belongs_to_study:
            self.evaluation_view.show_evaluation(None)

    def _show_columns(self) -> None:
        ui = self.ui
        columns = self.clinical_table.clinical_columns
        self.fill_column_combo("outcome_column", ui.outcomeCombo, columns, "Select...")
        outcome_column = self.settings.outcome_column
        other_columns = [name for name in columns if name != outcome_column]
        self.fill_values_combo("positive_classes", ui.positiveCombo, self.list_classes(outcome_column))
        self.fill_values_combo("predictors", ui.predictorsCombo, other_columns)
        self.fill_values_combo("reader_columns", ui.readersCombo, other_columns)
        self.fill_patient_combo("patient_column", other_columns)
        self.fill_column_combo("site_column", ui.siteCombo, other_columns, "None")
        self.fill_column_combo("holdout_column", ui.holdoutCombo, other_columns, "None")
        holdout_column = self.settings.holdout_column
        self.fill_values_combo("holdout_values", ui.holdoutValuesCombo, self.list_classes(holdout_column))
        for field in (ui.holdoutValuesCombo, ui.holdoutFromEdit):
            set_row_visible(field, bool(holdout_column))
        for setting_name, combo in self._score_combos.items():
            self.fill_column_combo(setting_name, combo, other_columns, "None")
            set_row_visible(combo, setting_name in self.recipe.score_options)

    def _show_recipe(self) -> None:
        ui = self.ui
        recipe = self.recipe
        items = [(name, item.title, f"{item.summary} ({name})") for name, item in get_recipes().items()]
        fill_combo(ui.recipeCombo, items, recipe.name)
        options: dict[str, tuple[object, Sequence[str]]] = {
            "selector": (ui.selectorCombo, list(recipe.selectors)),
            "classifier": (ui.classifierCombo, list(recipe.classifiers)),
            "comparisons": (ui.comparisonsCombo, COMPARISON_LEVELS),
            "interval_method": (ui.intervalCombo, INTERVAL_METHODS),
        }
        for setting_name, (combo, values) in options.items():
            # The first value is the default, which is stored as "".
            self.fill_option_combo(setting_name, combo, make_combo_items(values[1:], values[0]))

    def _train_model(self) -> None:
        session = self.session

        def select_model(evaluation: Evaluation) -> str:
            self.evaluation_view.show_evaluation(evaluation)
            session.update_settings(training_report_path=str(evaluation.report), validation_report_path="")
            select_model_file(session, Path(self.settings.training_report_path).with_name("model.json"))
            return "This is now the selected model under Case."

        protocol = session.pin_protocol()
        self.job_status.track_writing_job(
            lambda overwrite: session.track_study_job(
                self.study.start_training(protocol, self.recipe, overwrite)
            ),
            "Training",
            select_model,
        )
        self.evaluation_view.show_evaluation(None)
