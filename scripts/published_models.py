"""Rebuild the bundled models that come from published tables and guidelines.

python -m scripts.published_models [--out DIRECTORY]
"""

import argparse
from pathlib import Path

from PancreasRadiomicsLib.files import RESOURCES
from PancreasRadiomicsLib.modelling.scoring.card import ModelCard, ModelInput
from PancreasRadiomicsLib.modelling.scoring.kinds.counts import CountTable
from PancreasRadiomicsLib.modelling.scoring.kinds.ranges import ReferenceRange, ReferenceRanges
from PancreasRadiomicsLib.modelling.serialization.model_file import Model, save_model
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.protocol.schema import to_json_data

from .guidelines import LICENCE, YES_NO, build_european_model, build_fukuoka_model, build_kyoto_model

SUMMARY_STATISTICS_NOTICE = "It comes from summary statistics and has not been validated on patients."


def build_attenuation_model() -> Model:
    """Build `aip-vs-pdac-attenuation`."""
    protocol = load_protocol("aip-vs-pdac-attenuation")
    table_3 = {
        "noncontrast": (ReferenceRange("AIP", 39.20, 5.81), ReferenceRange("PDAC", 33.85, 6.28)),
        "arterial": (ReferenceRange("AIP", 73.28, 19.31), ReferenceRange("PDAC", 44.10, 6.46)),
        "venous": (ReferenceRange("AIP", 81.47, 11.43), ReferenceRange("PDAC", 55.47, 10.14)),
    }
    inputs = tuple(
        ModelInput(name, label=f"Mean {column.phase} attenuation", unit="HU")
        for name, column in protocol.columns.items()
    )
    card = ModelCard(
        short_title="Attenuation: pancreatitis or PDAC",
        title="Lesion attenuation against published ranges for focal autoimmune pancreatitis and PDAC",
        derived_from="Derived from the published mean and SD of lesion attenuation in 45 patients with focal "
        "autoimmune pancreatitis (AIP) and 51 with PDAC.",
        source_data=f'Table 3 of "{protocol.source}". Slices were 1 to 5 mm thick; the arterial phase was '
        "scanned about 35 to 45 s, and the venous phase 60 s, after the injection.",
        methods="For each phase given, the lesion's mean HU less each group's mean, divided by that group's "
        "SD.",
        limits=(
            "It gives no probability and no class on purpose. A Gaussian model of these ranges would call a "
            "cancer that enhances like the gland benign with near certainty.",
            "Attenuation depends on contrast dose, timing and tube voltage, and nothing corrects for them.",
            "The paper left vessels out of its masks. Vessels, stents or calcification raise the mean.",
            "Only type 1 focal AIP and PDAC without distant metastases were studied, and no other mass.",
        ),
        licence=LICENCE,
        notices=(SUMMARY_STATISTICS_NOTICE, "A value in the AIP range does not rule out cancer."),
    )
    ranges = ReferenceRanges({name: table_3[column.phase] for name, column in protocol.columns.items()})
    return Model(protocol.name, "ranges", card, inputs, (), protocol, to_json_data(ranges))


def build_ipmn_clinical_model() -> Model:
    """Build `ipmn-clinical`."""
    inputs = (
        ModelInput(
            "solid_component", "clinical", YES_NO, label="Solid component", description="In the cyst."
        ),
        ModelInput(
            "symptoms",
            "clinical",
            YES_NO,
            label="Symptoms",
            description="Abdominal pain or gastrointestinal disturbance.",
        ),
        ModelInput("sex", "clinical", ("female", "male"), label="Sex"),
    )
    totals = (76, 27)  # low-risk, high-risk
    table_6 = {"solid_component": (26, 14), "symptoms": (26, 18), "sex": (30, 17)}
    counts = {}
    for finding in inputs:
        present = table_6[finding.name]
        absent = (totals[0] - present[0], totals[1] - present[1])
        counts[finding.name] = dict(zip(finding.categories, (absent, present), strict=True))
    card = ModelCard(
        short_title="IPMN risk from clinical findings",
        title="Risk of a branch-duct IPMN from three clinical findings",
        derived_from="Derived from published counts for 103 patients with a resected branch-duct IPMN, 27 of "
        "them high-risk.",
        source_data='Table 6 of "CT radiomics to predict high-risk intraductal papillary mucinous neoplasms '
        'of the pancreas". Risk was graded by pathology after resection.',
        methods="Naive Bayes: the cohort's odds, 27 to 76, times the likelihood ratio of each known "
        "finding. A case is called high-risk when its findings raise the probability above the cohort's "
        "26%.",
        limits=(
            "The table gives no joint counts, so the three findings are taken as independent.",
            "Every patient was operated on. Risk is lower among cysts under surveillance, so the probability "
            "does not apply to them.",
            "Age and cyst size are left out: the table gives only their medians and ranges.",
            "It is not the paper's own clinical model, and the paper's AUC does not apply to it.",
        ),
        licence=LICENCE,
        notices=(SUMMARY_STATISTICS_NOTICE,),
    )
    parameters = to_json_data(CountTable(totals, counts), include_defaults=False)
    return Model("ipmn-clinical", "counts", card, inputs, ("low-risk", "high-risk"), None, parameters)


BUILDERS = (
    build_attenuation_model,
    build_ipmn_clinical_model,
    build_fukuoka_model,
    build_kyoto_model,
    build_european_model,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESOURCES / "Models")
    output_directory = parser.parse_args().out
    for build_model in BUILDERS:
        model = build_model()
        save_model(model, output_directory / f"{model.name}.json", overwrite=True)


if __name__ == "__main__":
    main()
