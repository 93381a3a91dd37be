"""The definitions of the bundled IPMN guidelines. `scripts.published_models` writes their model files."""

from dataclasses import replace

from PancreasRadiomicsLib.modelling.scoring.card import ModelCard, ModelInput
from PancreasRadiomicsLib.modelling.scoring.kinds.rule import (
    Condition,
    Criterion,
    Guideline,
    GuidelineLevel,
    MeasuredFinding,
    SurveillanceInterval,
)
from PancreasRadiomicsLib.modelling.serialization.model_file import Model
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.protocol.schema import to_json_data

LICENCE = "Apache-2.0. The figures are facts taken from the source above."
YES_NO = ("no", "yes")
PROTOCOL_NAME = "ipmn-fukuoka-2017"

CYST = "lesion_original_pieces_LargestDiameter"
CYST_AXIAL = "lesion_original_pieces_AxialDiameter"
CYST_CORONAL = "lesion_original_pieces_CoronalDiameter"
NODULE = "nodule_original_pieces_LargestDiameter"
NODULE_HEIGHT = "nodule_original_pieces_Height"
DUCT = "duct_original_tube_MaximumCalibre"
GROWTH = "diameter_growth_mm_per_year"
GROWTH_UNCERTAINTY = "growth_uncertainty_mm_per_year"
CA19_9 = "ca19_9_u_per_ml"

SIZE_TITLES = {
    CYST: "Largest cyst, 3D diameter",
    CYST_AXIAL: "Largest cyst, axial diameter",
    CYST_CORONAL: "Largest cyst, coronal diameter",
    NODULE: "Largest nodule, 3D diameter",
    NODULE_HEIGHT: "Nodule height from the wall",
    DUCT: "Main duct, widest calibre",
}
#: The title and description of each yes/no finding.
FINDINGS = {
    "jaundice": ("Obstructive jaundice", "With a cyst in the head of the pancreas."),
    "nodule_enhancing": ("The nodule enhances", "Answer no if there is no nodule. Its size is measured."),
    "solid_mass": ("Solid component in the parenchyma", "A mass in the parenchyma, not a mural nodule."),
    "suspicious_cytology": (
        "Suspicious or positive cytology",
        "Answer no if it was negative or not sampled.",
    ),
    "positive_cytology": (
        "Cytology positive for cancer or high-grade dysplasia",
        "Answer no if it was negative, only suspicious, or not sampled.",
    ),
    "thickened_wall": ("Thickened or enhancing wall", "Of the cyst."),
    "abrupt_duct_change": ("Abrupt change of duct calibre with distal atrophy", "Both must be present."),
    "lymphadenopathy": ("Lymphadenopathy", "Enlarged lymph nodes."),
    "raised_ca19_9": ("Raised CA 19-9", "In serum. A measured level above 37 U/mL counts as raised."),
    "rapid_growth": ("Rapid growth", "Of the cyst: 2.5 mm a year or more, which is 5 mm in 2 years."),
    "growth_5mm_per_year": ("Growth of 5 mm a year or more", "Of the cyst."),
    "pancreatitis": ("Pancreatitis", "Acute pancreatitis attributed to the IPMN."),
    "new_diabetes": ("New or worsening diabetes", "Began or worsened sharply within the last year."),
}
MEASUREMENT_METHODS = (
    "Sizes are measured from the segments, or typed, and rounded to 0.1 mm; a size at a threshold meets it. "
    "The guideline names the cyst's maximum diameter without a plane, so the 3D diameter is used, with the "
    "axial and coronal diameters shown beside it. {nodule} A finding that is not given, or a structure that "
    "was neither segmented nor declared not visible, is unknown and never counts as absent. A measured "
    "growth rate decides the growth criterion, unless measurement noise alone could reach the threshold."
)
SHARED_LIMITS = (
    "It does not check that the cyst is an IPMN. The next step shown is the guideline's general advice, not "
    "a recommendation for this patient.",
    "A size is only as accurate as its segmentation, to about a pixel. Thick slices understate a small "
    "nodule, and a cyst that is longest from head to foot.",
    "The duct segment must hold the main duct alone, or a side-branch cyst in it is measured as duct.",
    "Cysts that touch are measured as one. Of several nodules, the largest is taken to be the one that "
    "enhances.",
)


def _make_finding(name: str, topic: str = "", title: str = "") -> Criterion:
    label = FINDINGS[name][0]
    return Criterion(title or label[0].lower() + label[1:], (Condition(name, "yes"),), topic=topic or label)


def _make_cyst_criterion(at_least: float) -> Criterion:
    return Criterion(
        f"cyst of {at_least} mm or more", (Condition(CYST, at_least=at_least),), topic="Cyst size"
    )


def _make_nodule_criteria(size: str) -> tuple[Criterion, Criterion, Criterion]:
    """Return the criteria for a large, a small and an unmeasured enhancing nodule."""
    enhancing = Condition("nodule_enhancing", "yes")
    topic = "Mural nodule"
    return (
        Criterion("enhancing nodule of 5 mm or more", (Condition(size, at_least=5), enhancing), topic=topic),
        Criterion("enhancing nodule under 5 mm", (Condition(size, above=0, below=5), enhancing), topic=topic),
        Criterion(
            "enhancing nodule of unknown size (segment it, or type its size)",
            (enhancing, Condition(size, unmeasured=True)),
            fallback=True,
            topic=topic,
        ),
    )


_WIDE_DUCT = Criterion("main duct of 10 mm or more", (Condition(DUCT, at_least=10),), topic="Main duct")
_DILATED_DUCT = Criterion(
    "main duct from 5 to under 10 mm", (Condition(DUCT, at_least=5, below=10),), topic="Main duct"
)
_RAISED_CA19_9 = MeasuredFinding("raised_ca19_9", Condition(CA19_9, above=37))
_RAPID_GROWTH = MeasuredFinding("rapid_growth", Condition(GROWTH, at_least=2.5), GROWTH_UNCERTAINTY)


def _make_interval(low_mm: float, high_mm: float | None, text: str) -> SurveillanceInterval:
    return SurveillanceInterval(text, (Condition(CYST, above=0, at_least=low_mm, below=high_mm),))


def _make_measurement(name: str, label: str, unit: str, low: float, high: float, **fields: str) -> ModelInput:
    model_input = ModelInput(
        name, "measurement", low=low, high=high, may_be_absent=True, label=label, unit=unit
    )
    return replace(model_input, **fields)


def _build_model(name: str, card: ModelCard, guideline: Guideline, nodule_size: str) -> Model:
    tested_inputs = {
        condition.input
        for level in guideline.levels
        for criterion in level.criteria
        for condition in criterion.conditions
    }
    typed_size = "Replaces the size from the segmentation. 0 or 'none' means not visible."
    nodule_label = "Nodule height" if nodule_size == NODULE_HEIGHT else "Nodule diameter"
    inputs = (
        *(
            ModelInput(size, may_be_absent=True, label=SIZE_TITLES[size], unit="mm")
            for size in (CYST, CYST_AXIAL, CYST_CORONAL, nodule_size, DUCT)
        ),
        *(
            ModelInput(finding, "clinical", YES_NO, may_be_absent=True, label=label, description=description)
            for finding, (label, description) in FINDINGS.items()
            if finding in tested_inputs
        ),
        _make_measurement(
            "cyst_mm", "Cyst diameter", "mm", 0.0, 400.0, replaces=CYST, description=typed_size
        ),
        _make_measurement(
            "nodule_mm", nodule_label, "mm", 0.0, 200.0, replaces=nodule_size, description=typed_size
        ),
        _make_measurement(
            "duct_mm", "Main duct calibre", "mm", 0.0, 100.0, replaces=DUCT, description=typed_size
        ),
        _make_measurement(GROWTH, "Cyst growth", "mm/year", -1e5, 1e5),
        _make_measurement(
            GROWTH_UNCERTAINTY,
            "Uncertainty of the growth",
            "mm/year",
            0.0,
            1e5,
            description="Half the width of the growth rate's 95% interval.",
        ),
        _make_measurement("growth_interval_years", "Growth measured over", "years", 0.0, 100.0),
        _make_measurement(CA19_9, "Serum CA 19-9", "U/mL", 0.0, 1e8),
    )
    parameters = to_json_data(guideline, include_defaults=False)
    return Model(name, "rule", card, inputs, (), load_protocol(PROTOCOL_NAME), parameters)


def build_kyoto_model() -> Model:
    """Build `ipmn-kyoto-2024`."""
    large_nodule, *small_nodules = _make_nodule_criteria(NODULE_HEIGHT)
    stigmata = (
        _make_finding("jaundice"),
        large_nodule,
        _make_finding("solid_mass", "Solid mass"),
        _WIDE_DUCT,
        _make_finding("suspicious_cytology", "Cytology"),
    )
    worrisome_features = (
        _make_cyst_criterion(30),
        *small_nodules,
        _DILATED_DUCT,
        *map(_make_finding, ("thickened_wall", "abrupt_duct_change", "lymphadenopathy", "raised_ca19_9")),
        _make_finding("rapid_growth", "Growth", "growth of 2.5 mm a year or more"),
        _make_finding("pancreatitis", title="acute pancreatitis"),
        _make_finding("new_diabetes", "Diabetes"),
    )
    guideline = Guideline(
        levels=(
            GuidelineLevel(
                "high-risk stigmata", stigmata, "The guideline advises surgery if the patient is fit."
            ),
            GuidelineLevel(
                "worrisome features",
                worrisome_features,
                "The guideline advises further assessment, such as endoscopic ultrasound. Several worrisome "
                "features, repeated pancreatitis or a young, fit patient favour surgery; otherwise it "
                "advises imaging in 1 to 6 months.",
            ),
        ),
        otherwise="no criteria met",
        measured_findings=(_RAPID_GROWTH, _RAISED_CA19_9),
        surveillance=(
            _make_interval(
                0, 20, "The guideline advises imaging in 6 months, then every 18 months if stable."
            ),
            _make_interval(
                20,
                30,
                "The guideline advises imaging twice at 6-month intervals, then every 12 months if stable.",
            ),
        ),
    )
    card = ModelCard(
        title="High-risk stigmata and worrisome features of IPMN (Kyoto guideline, 2024)",
        short_title="Kyoto 2024 guideline (IPMN)",
        derived_from="Derived from the criteria of the 2024 Kyoto guideline, not from patient data.",
        source_data="Ohtsuka T et al. Pancreatology 2024;24:255-270, doi:10.1016/j.pan.2023.12.009. The "
        "criteria and surveillance intervals were checked against secondary sources that agree with each "
        "other (a radiology teaching page, two calculators and the abstract of a validation study), not "
        "against the guideline's own text. The 1 to 6 month interval and the use of nodule height were not "
        "checked against a source.",
        methods=MEASUREMENT_METHODS.format(nodule="A nodule is measured by its height from the wall."),
        limits=(
            *SHARED_LIMITS,
            "The guideline gives no number for a raised CA 19-9; 37 U/mL is the usual laboratory limit.",
            "A cyst of 30 mm or more that stays under surveillance is imaged every 6 months.",
        ),
        licence=LICENCE,
    )
    return _build_model("ipmn-kyoto-2024", card, guideline, NODULE_HEIGHT)


def build_european_model() -> Model:
    """Build `ipmn-european-2018`."""
    large_nodule, *small_nodules = _make_nodule_criteria(NODULE)
    absolute_indications = (
        _make_finding("jaundice"),
        large_nodule,
        _make_finding("solid_mass", "Solid mass", "solid mass"),
        _WIDE_DUCT,
        _make_finding("positive_cytology", "Cytology"),
    )
    relative_indications = (
        _make_cyst_criterion(40),
        *small_nodules,
        _DILATED_DUCT,
        Criterion(
            "CA 19-9 above 37 U/mL without jaundice",
            (Condition("raised_ca19_9", "yes"), Condition("jaundice", "yes", unless=True)),
            topic=FINDINGS["raised_ca19_9"][0],
        ),
        _make_finding("growth_5mm_per_year", "Growth"),
        _make_finding("pancreatitis", title="acute pancreatitis"),
        _make_finding("new_diabetes", "Diabetes", "new diabetes"),
    )
    guideline = Guideline(
        levels=(
            GuidelineLevel(
                "absolute indications",
                absolute_indications,
                "The guideline advises surgery if the patient is fit.",
            ),
            GuidelineLevel(
                "relative indications",
                relative_indications,
                "The guideline advises offering surgery to a fit patient. With serious comorbidity and only "
                "one relative indication, it advises imaging every 6 months.",
            ),
        ),
        otherwise="no criteria met",
        measured_findings=(
            MeasuredFinding("growth_5mm_per_year", Condition(GROWTH, at_least=5), GROWTH_UNCERTAINTY),
            _RAISED_CA19_9,
        ),
        surveillance=(
            _make_interval(
                0,
                None,
                "The guideline advises imaging every 6 months for a year, then yearly while fit for surgery.",
            ),
        ),
    )
    card = ModelCard(
        title="Absolute and relative indications for surgery in IPMN (European guideline, 2018)",
        short_title="European 2018 guideline (IPMN)",
        derived_from="Derived from the criteria of the 2018 European guideline, not from patient data.",
        source_data="European Study Group on Cystic Tumours of the Pancreas. Gut 2018;67:789-804, "
        "doi:10.1136/gutjnl-2018-316027. The criteria were checked against the guideline's own Table 3, "
        "which is followed where its abstract has > in place of ≥. The follow-up advice was checked against "
        "a review (doi:10.1177/2050640619894767).",
        methods=MEASUREMENT_METHODS.format(nodule="A nodule is measured by its 3D diameter."),
        limits=(
            *SHARED_LIMITS,
            "Its diabetes criterion is new-onset diabetes only: answer no for a worsening.",
        ),
        licence=LICENCE,
    )
    return _build_model("ipmn-european-2018", card, guideline, NODULE)


def build_fukuoka_model() -> Model:
    """Build `ipmn-fukuoka-2017`."""
    large_nodule, *small_nodules = _make_nodule_criteria(NODULE)
    worrisome_features = (
        _make_cyst_criterion(30),
        *small_nodules,
        _DILATED_DUCT,
        *map(_make_finding, ("thickened_wall", "abrupt_duct_change", "lymphadenopathy", "raised_ca19_9")),
        _make_finding("rapid_growth", "Growth", "growth of 5 mm or more in 2 years"),
        _make_finding("pancreatitis"),
    )
    guideline = Guideline(
        levels=(
            GuidelineLevel(
                "high-risk stigmata",
                (_make_finding("jaundice"), large_nodule, _WIDE_DUCT),
                "The guideline advises surgery if the patient is fit.",
            ),
            GuidelineLevel(
                "worrisome features", worrisome_features, "The guideline advises endoscopic ultrasound."
            ),
        ),
        otherwise="no criteria met",
        measured_findings=(_RAPID_GROWTH, _RAISED_CA19_9),
        surveillance=(
            _make_interval(0, 10, "The guideline advises imaging in 6 months, then every 2 years if stable."),
            _make_interval(
                10,
                20,
                "The guideline advises imaging every 6 months for a year and yearly for 2 years, then at up "
                "to 2-year intervals if stable.",
            ),
            _make_interval(
                20,
                30,
                "The guideline advises endoscopic ultrasound in 3 to 6 months, then imaging at up to 1-year "
                "intervals.",
            ),
        ),
    )
    card = ModelCard(
        title="High-risk stigmata and worrisome features of IPMN (Fukuoka guideline, 2017)",
        short_title="Fukuoka 2017 guideline (IPMN)",
        derived_from="Derived from the criteria of the 2017 Fukuoka consensus guideline, not from patient "
        "data.",
        source_data="Tanaka M et al. Pancreatology 2017;17:738-753, doi:10.1016/j.pan.2017.07.007. The "
        "criteria and surveillance intervals were checked against published summaries, not against the "
        "guideline's own text. The interval for cysts of 10 to 20 mm was not checked against a source.",
        methods=MEASUREMENT_METHODS.format(nodule="A nodule is measured by its 3D diameter.")
        + " Growth of 5 mm in 2 years is tested as a rate of 2.5 mm a year.",
        limits=("The 2024 Kyoto guideline has since revised these criteria.", *SHARED_LIMITS),
        licence=LICENCE,
    )
    return _build_model("ipmn-fukuoka-2017", card, guideline, NODULE)
