"""The results of the selected case. They are recomputed when their inputs change, and stored in the scene."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from PancreasRadiomicsBackend.background_logic import BackgroundLogic
from PancreasRadiomicsBackend.job_steps.case_steps import ExtractionTask
from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.scene import CaseNodes, compute_content_key
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.modelling.scoring.inference import predict_features
from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction
from PancreasRadiomicsLib.modelling.serialization.model_file import Model
from PancreasRadiomicsLib.perturbation.result import CaseStability
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.reports.key_measurements import build_measurement_protocol
from PancreasRadiomicsLib.results import Features

from . import catalogue
from .parameter_node import RESULT_PARAMETERS
from .result_cache import ResultCache
from .selection import CaseSelection

#: The errors that mean that the segmentation belongs to another CT.
_MISMATCH_CODES = (
    "other_reference_volume",
    "mask_shifted",
    "mask_without_geometry",
    "mask_outside_image",
    "frame_mismatch",
)


class CaseResults:
    """The cached results of `selection`. `on_changed` is called when a job finishes or is cancelled.

    Attributes
    ----------
    features, measurements
        The features of the selected protocol, and the key measurements.
    guideline_features
        The sizes that a guideline reads. With them, a change of a finding needs no background job.
    stability
        The last stability analysis, which is rerun only on request.
    """

    def __init__(
        self, logic: BackgroundLogic, selection: CaseSelection, on_changed: Callable[[], object]
    ) -> None:
        self._logic = logic
        self._selection = selection
        self._state = selection.state
        self._on_changed = on_changed
        self.features = ResultCache[Features](self._store_features, self._stop_extracting)
        self.measurements = ResultCache[Features](self._store_measurements, self._stop_extracting)
        self.guideline_features = ResultCache[Features](on_changed, self._stop_extracting)
        self.prediction = ResultCache[Prediction](self._store_prediction, self._stop_extracting)
        self.stability: CaseStability | None = None
        #: The follow-up's growth rate as clinical values, if the case is the latest visit.
        self.growth_values: dict[str, float] = {}
        self._caches = (self.features, self.measurements, self.guideline_features, self.prediction)
        #: The protocol of the key measurements, after the arguments that it was built from.
        self._measurement_protocol: tuple[object, Protocol] | None = None
        self._restored_prediction: Prediction | None = None
        self._second_reader_key = self._compute_second_reader_key()

    @property
    def stability_stale(self) -> bool:
        features = self.features.current_value
        stability = self.stability
        if features is None or stability is None:
            return True
        return (
            stability.seed != self._state.settings.perturbation_seed
            or stability.features.protocol != features.protocol
            or list(stability.features) != list(features)
            or not np.array_equal(list(stability.features.values()), list(features.values()), equal_nan=True)
        )

    @property
    def summary_stale(self) -> bool:
        """Whether the key measurements or the result are still being computed for the current inputs."""
        return self.measurements.stale or (bool(self._selection.model_name) and self.prediction.stale)

    @property
    def has_typed_sizes_only(self) -> bool:
        """Whether a guideline has a result without a segmentation, whose absence is then no error."""
        prediction = self.prediction.value
        return (
            self._selection.segmentation is None
            and prediction is not None
            and prediction.guideline is not None
        )

    def get_clinical_values(self, model: Model) -> dict[str, str | float | None]:
        """Return each finding and measurement that `model` reads; None if it is unknown."""
        values: dict[str, str | float | None] = dict(self._state.settings.clinical_values)
        if not any(map(values.get, self.growth_values)):  # A typed growth rate replaces the measured one.
            values |= self.growth_values
        # The report compares the bundled guidelines, so each of them gets the inputs of all.
        models = catalogue.get_bundled_guidelines() if model.is_guideline else []
        names = [
            item.name for source in (model, *models) for item in source.inputs if item.source != "feature"
        ]
        return {name: None if values.get(name) == "" else values.get(name) for name in names}

    def load(self) -> None:
        """Read the results that the parameter node holds. They count as stale until they are recomputed."""
        self.discard()
        self.features.value = self._state.read_result("Features", Features)
        self.measurements.value = self._state.read_result("Measurements", Features)
        self.stability = self._state.read_result("Stability", CaseStability)
        stored_prediction = self._state.read_json("Prediction")
        self.prediction.value = Prediction.from_dict(stored_prediction) if stored_prediction else None
        self._restored_prediction = self.prediction.value
        self._second_reader_key = self._compute_second_reader_key()

    def discard(self) -> None:
        """Discard the running jobs and the results in memory."""
        for cache in self._caches:
            cache.clear()
        self.stability = None
        self._restored_prediction = None

    def clear(self) -> None:
        """Discard the results, in the parameter node too."""
        self.discard()
        for name in RESULT_PARAMETERS:
            self._state.write_json(name, None)

    def invalidate(self) -> None:
        for cache in self._caches:
            cache.invalidate()

    def update(self, content_key: object, *, needs_features: bool, needs_summary: bool) -> None:
        """Mark what `content_key` has made stale, and start the jobs for the results that are displayed."""
        if self._second_reader_key != self._compute_second_reader_key():
            self.store_stability(None)
        selection = self._selection
        self.measurements.update((content_key, self.get_measurement_protocol()), None)
        self.features.update((content_key, selection.protocol), None)
        guideline = self._update_prediction(content_key, needs_summary)
        self._start_extractions(guideline, needs_summary=needs_summary, needs_features=needs_features)
        if guideline and needs_summary and self.prediction.stale and not self.guideline_features.stale:
            self._update_guideline_prediction(guideline)

    def store_stability(self, stability: CaseStability | None) -> None:
        self.stability = stability
        self._second_reader_key = self._compute_second_reader_key()
        self._state.write_result("Stability", stability)

    def store_prediction_range(self, prediction: Prediction, requested_key: object) -> bool:
        """Replace the prediction by one with a range. Return False if the inputs have changed since."""
        if requested_key != self.prediction.requested_key:
            return False
        self.prediction.set_outcome(prediction)
        self._store_prediction()
        return True

    def apply_guideline(self, model: Model) -> Prediction:
        """Apply a guideline to the cached sizes and to the entered findings. Raises `InputError`."""
        features: Mapping[str, float] = self.guideline_features.value or {}
        allow = self._state.settings.allowed_warnings
        return predict_features(features, model, self.get_clinical_values(model), allow=allow)

    def get_measurement_protocol(self) -> Protocol:
        selection = self._selection
        phase = selection.main_phase if selection.main_volume else None
        key = (phase, selection.protocol)
        if self._measurement_protocol is None or self._measurement_protocol[0] != key:
            self._measurement_protocol = (key, build_measurement_protocol(*key))
        return self._measurement_protocol[1]

    def _start_extractions(
        self, guideline: Model | None, *, needs_summary: bool, needs_features: bool
    ) -> None:
        """Compute the stale extractions in one job. The features come last, so the result appears first."""
        selection = self._selection
        caches = []

        def plan_task(cache: ResultCache[Features], protocol: Protocol) -> list[ExtractionTask]:
            if not cache.stale or cache.job:
                return []
            is_guideline = cache is self.guideline_features
            try:
                case = (selection.get_all_lesion_nodes if is_guideline else selection.get_case_nodes)(
                    protocol
                )
            except InputError as error:
                cache.set_outcome(None, error)
                return []
            caches.append(cache)
            # The key measurements have the longest diameters of any lesion, unless one is selected.
            return [
                ExtractionTask(
                    case, protocol, cache.receive, cache is self.measurements and not case.lesion_ids
                )
            ]

        summary_tasks = plan_task(self.measurements, self.get_measurement_protocol()) if needs_summary else []
        if needs_summary and guideline and guideline.protocol:
            summary_tasks += plan_task(self.guideline_features, guideline.protocol)
        feature_tasks = plan_task(self.features, selection.protocol) if needs_features else []
        if not caches:
            return
        job = self._logic.startExtractions([summary_tasks, feature_tasks])
        for cache in caches:
            cache.track_job(job)
        if not self.prediction.job:  # A model's score has precedence in the worker's queue.
            job.start_now()

    def _update_prediction(self, content_key: object, is_needed: bool) -> Model | None:
        """Start scoring with the selected model. A guideline is returned instead, since it needs no job."""
        selection = self._selection
        model = selection.model
        inputs = json.dumps(
            [model and self.get_clinical_values(model), self._state.settings.allowed_warnings]
        )
        key = (content_key, selection.model_name, id(model), inputs, self._get_mismatch_error())
        if self.prediction.value and self.prediction.value.model != (model and model.name):
            self.prediction.value = None
        if model is None or not model.is_guideline or model.protocol is None:
            self.guideline_features.clear()
            self.prediction.update(
                key, self._start_prediction if is_needed and selection.model_name else None
            )
            return None
        self.prediction.update(key, None)
        if any(selection.roles.values()):
            self.guideline_features.update((content_key, model.protocol), None)
        else:  # The guideline applies to typed sizes alone.
            self.guideline_features.update((), None)
            self.guideline_features.set_outcome(None)
        return model

    def _get_mismatch_error(self) -> InputError | None:
        """Return why the segmentation does not fit the CT. A guideline does not read its files."""
        error = self.measurements.error
        return error if isinstance(error, InputError) and error.code in _MISMATCH_CODES else None

    def _update_guideline_prediction(self, model: Model) -> None:
        if error := self._get_mismatch_error() or self.guideline_features.error:
            self.prediction.set_outcome(None, error)
        else:
            try:
                self.prediction.set_outcome(self.apply_guideline(model))
            except InputError as input_error:
                self.prediction.set_outcome(None, input_error)
        self._write_prediction()

    def _start_prediction(self) -> Job[Prediction]:
        selection = self._selection
        model = selection.require_model()
        case = selection.get_model_case_nodes(model)
        allow = self._state.settings.allowed_warnings
        return self._logic.startPredict(case, model, self.get_clinical_values(model), allow=allow)

    def _compute_second_reader_key(self) -> object:
        return compute_content_key(CaseNodes(None, self._state.get_reference("second_reader")))

    def _store_features(self) -> None:
        self._state.write_result("Features", self.features.value)
        self._on_changed()

    def _store_measurements(self) -> None:
        self._state.write_result("Measurements", self.measurements.value)
        self._on_changed()

    def _store_prediction(self) -> None:
        self._write_prediction()
        self._on_changed()

    def _write_prediction(self) -> None:
        restored = self._restored_prediction
        self._restored_prediction = None
        if restored and replace(restored, spread=None) == self.prediction.value:
            self.prediction.value = restored  # An unchanged score keeps its stored range.
        prediction = self.prediction.value
        self._state.write_json("Prediction", prediction and prediction.to_dict())

    def _stop_extracting(self) -> None:
        """After Cancel, compute nothing more until Extract is pressed again."""
        for cache in self._caches:
            cache.discard_job()
        self._state.update_settings(extracted=False)
        self._on_changed()
