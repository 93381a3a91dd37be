"""The content of metrics.json. The keys of these dictionaries are the stored keys.

The 95% confidence interval of a measure `x` is `x_ci`. An undefined measure is None.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from typing import NamedTuple, NotRequired, TypedDict

FORMAT_VERSION = 1

#: The lower and the upper limit.
type Interval = list[float] | None


class Estimate(NamedTuple):
    """A value with its 95% confidence interval. All are None if it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def interval(self) -> Interval:
        return None if self.low is None or self.high is None else [self.low, self.high]

    @classmethod
    def from_stored(cls, value: float | None, interval: Interval) -> "Estimate":
        """Combine the entries `x` and `x_ci` of metrics.json."""
        return cls(value, *(interval or ()))


class AucComparison(TypedDict):
    """DeLong's paired test. `difference` is the model's AUC minus that of the compared row."""

    difference: float
    low: float
    high: float
    p: float


class ClassMetrics(TypedDict):
    precision: float | None
    precision_ci: Interval
    recall: float | None
    recall_ci: Interval
    f1: float | None


class Calibration(TypedDict):
    """`intercept` is calibration in the large. The lists describe groups of equal size."""

    brier: float | None
    brier_ci: Interval
    slope: float | None
    slope_ci: Interval
    intercept: float | None
    intercept_ci: Interval
    observed_over_expected: float | None
    observed_over_expected_ci: Interval
    predicted: list[float]
    observed: list[float]
    observed_ci: list[Interval]
    cases: list[float]


class DecisionCurve(TypedDict):
    """The net benefit of treating by the model, and of treating all patients."""

    thresholds: list[float]
    model: list[float]
    all: list[float]


class ClassCurves(TypedDict):
    """One class against the rest. `roc` is the sensitivity at evenly spaced false-positive rates."""

    auc: float | None
    auc_ci: Interval
    roc: list[float]
    calibration: Calibration
    decision: DecisionCurve


class Performance(TypedDict):
    """One row of results. `confusion` has predictions in rows and true classes in columns."""

    cases: int
    patients: int
    classes: dict[str, int]
    auc: float | None
    auc_ci: Interval
    auc_by_repeat: NotRequired[list[float]]
    roc: NotRequired[list[float]]
    accuracy: NotRequired[float | None]
    accuracy_ci: NotRequired[Interval]
    sensitivity: NotRequired[float | None]
    sensitivity_ci: NotRequired[Interval]
    specificity: NotRequired[float | None]
    specificity_ci: NotRequired[Interval]
    ppv: NotRequired[float | None]
    ppv_ci: NotRequired[Interval]
    npv: NotRequired[float | None]
    npv_ci: NotRequired[Interval]
    by_class: NotRequired[dict[str, ClassMetrics]]
    confusion: NotRequired[list[list[float]]]
    curves: NotRequired[dict[str, ClassCurves]]
    delong: NotRequired[AucComparison]
    #: For a radiologist: McNemar's p against the model, for accuracy, sensitivity and specificity.
    mcnemar: NotRequired[dict[str, float | None]]


class CharacteristicRow(TypedDict):
    """`cells` describes all patients and then each group."""

    name: str
    level: str
    cells: list[str]
    p: float | None
    test: str


class HoldoutPerformance(Performance):
    """`training` is the apparent performance of the same fit on its training cases."""

    description: str
    is_user_defined: bool
    training: Performance
    characteristics: list[CharacteristicRow]
    baselines: dict[str, Performance]
    comparisons: dict[str, Performance]
    readers: dict[str, Performance]


class UnivariateRow(TypedDict):
    feature: str
    p: float
    auc: float


class Coefficient(TypedDict):
    """The change in log-odds per unit of the column, and per training standard deviation."""

    column: str
    coefficient: float
    per_sd: float


class LinearEquation(TypedDict):
    """The log-odds of one class against the first class."""

    intercept: float
    terms: list[Coefficient]


class FeatureImportance(TypedDict):
    """`values` sums to 1, in descending order."""

    method: str
    values: dict[str, float]


class SelectionStep(TypedDict):
    """`scores` holds the step's own score of its leading columns."""

    branch: str
    step: str
    input_count: int
    output_count: int
    score_title: str
    scores: dict[str, float]


class TuningCurve(TypedDict):
    """The best inner score at each value of one hyperparameter."""

    branch: str
    parameter: str
    criterion: str
    values: list[str]
    scores: list[float]
    selected: str


class CorrelationMatrix(TypedDict):
    columns: list[str]
    values: list[list[float]]


class SampleSize(TypedDict):
    """Riley's minimum number of patients, for all candidate parameters and for the selected ones."""

    patients: int
    events: int
    assumed_auc: float | None
    cox_snell_r2: float
    candidate_parameters: int
    required_patients: int
    selected_parameters: int
    required_patients_for_selected: int


class ColumnSummary(TypedDict):
    """The mean and the standard deviation of a number, or of a category's indicator."""

    mean: float
    sd: float


class CohortShift(TypedDict):
    column: str
    training: ColumnSummary
    validation: ColumnSummary
    standardized_difference: float | None


class Recalibration(TypedDict):
    intercept: float
    slope: float


class ExtractionText(TypedDict):
    """Sentences on how the features were extracted. `software` is empty if the table does not record it."""

    software: str
    resampling: str
    intensities: str
    discretization: str
    images: str
    classes: str
    settings: str


class TrainingSettings(TypedDict):
    recipe: str
    selector: str
    classifier: str
    folds: int
    repeats: int
    seed: int
    combat: bool
    comparisons: str
    interval: str
    fluid_score: str
    neutrophil_score: str
    label: str
    predictors: list[str]
    site: str | None
    saved_model: str


class Interpretation(TypedDict, total=False):
    """What the fitted model consists of. An ensemble has an entry of `importance` for each branch."""

    selected: list[str]
    always_kept: list[str]
    tuned: dict[str, object]
    threshold: float | None
    coefficients: dict[str, LinearEquation]
    importance: dict[str, FeatureImportance]
    correlation: CorrelationMatrix | None
    selection_steps: list[SelectionStep]
    tuning: list[TuningCurve]


class Metrics(Performance, Interpretation, total=False):
    """The whole file. `settings` is present after training, and `apparent` after validation."""

    format_version: int
    interval: str
    positive: str | None
    synthetic: bool
    methods: str
    statistics: str
    extraction: ExtractionText | None
    notes: list[str]
    warnings: list[str]
    exclusions: dict[str, int]
    characteristics: list[CharacteristicRow]
    acquisition: list[CharacteristicRow]
    baselines: dict[str, Performance]
    readers: dict[str, Performance]
    #: Digests that identify the job, and the files that it wrote.
    job: list[str]
    files: list[str]

    settings: TrainingSettings
    #: The numbers of columns after encoding, before and after selection.
    candidate_count: int
    selected_count: int
    comparisons: dict[str, Performance]
    leave_one_site_out: dict[str, Performance]
    holdout: HoldoutPerformance
    outlines: dict[str, Performance]
    selection_frequency: dict[str, float]
    folds_with_nothing_selected: int
    single_features: dict[str, list[UnivariateRow]]
    sample_size: SampleSize | None

    model: str
    apparent: bool
    unscored: dict[str, str]
    by_site: dict[str, Performance]
    verdicts: dict[str, list[int]]
    cohort_shift: list[CohortShift]
    recalibration: Recalibration
