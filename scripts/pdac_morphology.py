"""Rebuild the bundled model `pdac-morphology` from the PANORAMA label maps, and measure it.

python -m scripts.pdac_morphology DIRECTORY [--out FILE] [--table FILE] [--jobs N]

DIRECTORY holds the label maps and a `cases.csv` with the columns case_id, patient_id, segmentation,
diagnosis, reference_standard, vendor, pixel_mm and slice_mm.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from PancreasRadiomicsLib.files import RESOURCES, write_text
from PancreasRadiomicsLib.modelling.classifiers.network import TunedNeuralNetwork
from PancreasRadiomicsLib.modelling.evaluation.metrics import compare_aucs, estimate_auc, estimate_proportion
from PancreasRadiomicsLib.modelling.folds import INDEX_NAMES, split_by_patient
from PancreasRadiomicsLib.modelling.preprocessing.preprocessor import Preprocessor
from PancreasRadiomicsLib.modelling.scoring.card import ModelCard, PerformanceMetric
from PancreasRadiomicsLib.modelling.scoring.kinds.pipeline import predict_class_indices
from PancreasRadiomicsLib.modelling.scoring.predictors import Array
from PancreasRadiomicsLib.modelling.serialization.export import describe_inputs, export_pipeline
from PancreasRadiomicsLib.modelling.serialization.model_file import Model, save_model
from PancreasRadiomicsLib.protocol.catalogue import get_feature_definition
from PancreasRadiomicsLib.protocol.loading import load_protocol

from .panorama import TISSUE_PROVEN, measure_cohort

NAME = "pdac-morphology"
CLASSES = ("non-PDAC", "PDAC")
FOLDS = 5
REPEATS = 3
VENDORS = {"Philips": "Philips", "SIEMENS": "Siemens", "TOSHIBA": "Toshiba"}
#: The automatic labels enclose a lesion if less than this fraction of its border is outside them.
MAX_ENCLOSED_EXPOSURE = 0.1
PREDICTORS = {
    "duct_original_tube_MaximumCalibre": "Widest duct calibre",
    "duct_original_tube_MedianCalibre": "Median duct calibre",
    "duct_original_tube_Length": "Length of visible duct",
    "bile_duct_original_tube_MaximumCalibre": "Widest bile duct calibre",
    "bile_duct_original_tube_MedianCalibre": "Median bile duct calibre",
    "bile_duct_original_tube_Length": "Length of visible bile duct",
    "gland_original_size_Volume": "Gland volume",
    "gland_original_profile_Length": "Gland length",
    "gland_original_profile_Chord": "Distance from head to tail",
    "gland_original_profile_HeadThickness": "Thickness of the head",
    "gland_original_profile_BodyThickness": "Thickness of the body",
    "gland_original_profile_TailThickness": "Thickness of the tail",
    "gland_original_profile_MaximumThickness": "Greatest thickness of the gland",
    "gland_original_profile_HeadCalibre": "Duct calibre in the head",
    "gland_original_profile_TailCalibre": "Duct calibre in the tail",
    "gland_original_profile_DilatedLength": "Length of dilated duct",
    "gland_original_profile_DuctToGland": "Duct calibre over gland thickness",
    "gland_original_profile_TipDuctShare": "Duct visible at the tail's tip",
    "gland_original_profile_CutOff": "Duct cut-off",
    "gland_original_profile_CutOffPosition": "Place of the cut-off",
    "gland_original_profile_UpstreamDuctShare": "Duct visible upstream of the cut-off",
    "gland_original_profile_UpstreamThickness": "Tissue thickness upstream of the cut-off",
    "gland_original_profile_Atrophy": "Atrophy upstream of the cut-off",
    "gland_original_profile_Bulge": "Bulge of the gland at the cut-off",
    "gland_original_profile_HeadBeyondDuct": "Share of the head beyond the duct",
}


def build_classifier() -> Pipeline:
    return make_pipeline(Preprocessor(), TunedNeuralNetwork(hidden_units=(6,), weight_decays=(3,)))


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """The scores of cases that were not in a model's training set.

    Attributes
    ----------
    by_fold, calls
        Of shape (mask variants, repeats, cases).
    by_vendor
        Each vendor's cases, with their original masks, as scored by a model of all the other cases.
    """

    by_fold: Array
    calls: Array
    by_vendor: Array


class PanoramaStudy:
    """The cohort, and the splits on which every model is evaluated."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table.set_index(list(INDEX_NAMES))
        self.y = (table["diagnosis"] == "PDAC").to_numpy(int)
        self.patients = table["patient_id"].to_numpy(str)
        self.all_rows = np.ones(len(table), bool)
        self.tissue_proven_rows = table["reference_standard"].isin(TISSUE_PROVEN).to_numpy()
        self.vendor_rows = {name: (table["vendor"] == key).to_numpy(bool) for key, name in VENDORS.items()}

    def get_mask_variants(self, columns: list[str]) -> list[pd.DataFrame]:
        """Return the features of the original masks, and those with the duct completed."""
        completed = self.table[[f"completed {name}" for name in columns]]
        return [self.table[columns], completed.set_axis(columns, axis=1)]

    def fit_pipeline(self, pipeline: Pipeline, variants: list[pd.DataFrame], rows: Array) -> Pipeline:
        """Fit on every variant of `rows`. The index keeps a patient's variants in one inner fold."""
        x = pd.concat([variant.iloc[rows] for variant in variants])
        return clone(pipeline).fit(x, np.tile(self.y[rows], len(variants)))

    def cross_validate(self, pipeline: Pipeline, variants: list[pd.DataFrame]) -> HeldOutScores:
        """Score every case in repeated folds, and with its vendor left out."""
        scores = np.zeros((len(variants), REPEATS, len(self.y)))
        calls = np.zeros_like(scores)
        for repeat in range(REPEATS):
            for train_rows, test_rows in split_by_patient(self.y, self.patients, FOLDS, repeat):
                fitted = self.fit_pipeline(pipeline, variants, train_rows)
                for index, variant in enumerate(variants):
                    probabilities = fitted.predict_proba(variant.iloc[test_rows])
                    scores[index, repeat, test_rows] = probabilities[:, 1]
                    threshold = getattr(fitted[-1], "threshold_", None)
                    calls[index, repeat, test_rows] = predict_class_indices(probabilities, threshold)
        by_vendor = np.zeros((1, len(self.y)))
        for test_rows in self.vendor_rows.values():
            fitted = self.fit_pipeline(pipeline, variants, ~np.isin(self.patients, self.patients[test_rows]))
            by_vendor[0, test_rows] = fitted.predict_proba(variants[0][test_rows])[:, 1]
        return HeldOutScores(scores, calls, by_vendor)

    def iter_subsets(self, result: HeldOutScores) -> Iterator[tuple[str, Array, Array]]:
        """Yield the name and rows of each subset, and its probabilities of shape (repeats, cases, 2)."""
        for name, rows, scores in (
            ("all cases", self.all_rows, result.by_fold[0]),
            ("tissue-proven cases", self.tissue_proven_rows, result.by_fold[0]),
            *(
                (f"vendor left out: {name}", rows, result.by_vendor)
                for name, rows in self.vendor_rows.items()
            ),
        ):
            yield name, rows, _to_class_probabilities(scores[:, rows])

    def measure_auc(self, title: str, rows: Array, probabilities: Array) -> PerformanceMetric:
        return _make_metric(title, estimate_auc(self.y[rows], probabilities, self.patients[rows]), rows)

    def measure_subset_aucs(self, title: str, result: HeldOutScores) -> Iterator[PerformanceMetric]:
        for name, rows, probabilities in self.iter_subsets(result):
            yield self.measure_auc(f"{title}, {name}", rows, probabilities)


def _to_class_probabilities(scores: Array) -> Array:
    return np.stack([1 - scores, scores], axis=-1)


def _make_metric(title: str, estimate: tuple[float, float, float], rows: Array) -> PerformanceMetric:
    value, low, high = (round(float(number), 4) for number in estimate)
    return PerformanceMetric(title, value, low, high, int(rows.sum()))


def measure_performance(study: PanoramaStudy) -> Iterator[PerformanceMetric]:
    """Evaluate the model, its ducts-only form and two baselines, all on the same splits."""
    y = study.y
    model_scores = study.cross_validate(build_classifier(), study.get_mask_variants(list(PREDICTORS)))
    yield from study.measure_subset_aucs("AUC", model_scores)
    yield study.measure_auc(
        "AUC, duct completed", study.all_rows, _to_class_probabilities(model_scores.by_fold[1])
    )
    for title, variant_index, rows in (
        ("Sensitivity", 0, y == 1),
        ("Specificity", 0, y == 0),
        ("Specificity, tissue-proven cases", 0, (y == 0) & study.tissue_proven_rows),
        ("Sensitivity, duct completed", 1, y == 1),
        ("Specificity, duct completed", 1, y == 0),
    ):
        correct_fraction = (model_scores.calls[variant_index] == y)[:, rows].mean()
        yield _make_metric(title, estimate_proportion(correct_fraction, rows.sum()), rows)
    enclosed_rows = study.table["lesion_exposure"].to_numpy() < MAX_ENCLOSED_EXPOSURE
    yield study.measure_auc(
        "AUC, counting only cancers that the automatic outline encloses",
        enclosed_rows,
        _to_class_probabilities(model_scores.by_fold[0][:, enclosed_rows]),
    )
    yield from _measure_baselines(study, model_scores)


def _measure_baselines(study: PanoramaStudy, model_scores: HeldOutScores) -> Iterator[PerformanceMetric]:
    duct_columns = [name for name in study.table.columns if name.startswith(("duct_", "bile_duct_"))]
    duct_scores = study.cross_validate(build_classifier(), study.get_mask_variants(duct_columns))
    yield from study.measure_subset_aucs("Ducts-only AUC", duct_scores)
    logistic = make_pipeline(Preprocessor(), LogisticRegression(max_iter=1000))
    shape_scores = study.cross_validate(logistic, [study.table.filter(regex="^baseline ")])
    yield from study.measure_subset_aucs("Shape baseline AUC", shape_scores)
    for (name, rows, probabilities), (_, _, baseline_probabilities) in zip(
        study.iter_subsets(model_scores), study.iter_subsets(shape_scores), strict=True
    ):
        gain = compare_aucs(study.y[rows], probabilities, baseline_probabilities, study.patients[rows])
        yield _make_metric(
            f"Gain over the shape baseline, {name}", (gain["difference"], gain["low"], gain["high"]), rows
        )
    forest = make_pipeline(Preprocessor(), RandomForestClassifier(100, min_samples_leaf=5, random_state=0))
    acquisition_scores = study.cross_validate(forest, [study.table[["vendor", "pixel_mm", "slice_mm"]]])
    yield from study.measure_subset_aucs("Acquisition-only baseline AUC", acquisition_scores)


def build_card(study: PanoramaStudy, pipeline: Pipeline) -> ModelCard:
    case_count = len(study.y)
    cancer_count = int(study.y.sum())
    return ModelCard(
        short_title="PDAC from gland and duct shape",
        title="PDAC from the shape of the pancreas and its ducts",
        derived_from=f"Learnt from automatic outlines of {case_count:,} real CT scans in the PANORAMA data "
        f"set, {cancer_count} of them with PDAC.",
        source_data="PANORAMA label maps (Alves et al. 2024, zenodo.org/records/10599559), without the CT. "
        "The outlines of pancreas, duct and bile duct are automatic. The cancers were mostly drawn by the "
        "PANORAMA investigators, and count only as part of the gland. Tissue-proven means by cytology, "
        "histopathology or pathology; most other controls were judged by radiology, and not all are healthy.",
        methods=f"{len(PREDICTORS)} standardised measurements of duct calibre, cut-off, atrophy and gland "
        f"size go into {pipeline[-1].describe()}. The automatic outlines miss most of a normal duct, so it "
        "learnt from every scan twice: as outlined, and with the duct completed by a synthetic one of 1 to "
        "3.5 mm wherever there was none, in cancers and controls alike. Figures are for the outlines as they "
        "are, unless marked 'duct completed'. The operating point maximises sensitivity plus specificity "
        f"in inner folds. Figures are means over {REPEATS} repeats of {FOLDS} folds by patient, or for a "
        "vendor whose scans were all left out of training, with 95% intervals. The ducts-only model has the "
        "size and calibre of the two ducts and nothing of the gland. The shape baseline is logistic "
        "regression on 21 size and shape values of gland, duct and bile duct at 1.5 mm. The "
        "acquisition-only baseline is a random forest on vendor, pixel size and slice thickness.",
        performance=tuple(measure_performance(study)),
        limits=(
            "The figures come from the same cases on which the features and the classifier were designed, so "
            "they are somewhat optimistic. There has been no external validation.",
            "It learnt from automatic outlines, and is not validated on drawn ones. The ducts that stand in "
            "for drawn ones in the 'duct completed' figures are synthetic, and made as in training.",
            "Outline the duct wherever it is visible, in the head too. A duct outlined in the body and tail "
            "alone looks cut off.",
            "It is not validated in IPMN, where a wide duct has another meaning.",
            "It mostly detects an obstructed duct. It is far weaker against other diseases that lead to "
            "biopsy or surgery (the tissue-proven figures), and can miss a cancer that leaves the ducts "
            "alone.",
            "It gives no score unless both ducts were outlined or declared not visible. Declaring a visible "
            "duct not visible hides most cancers.",
            "The gland must include any mass: give it the role lesion, or include it in the pancreas.",
            "Only cancers have a drawn mass, so the gland's outline may flatter the model, and any other "
            "mass that is outlined may raise the score. The ducts-only figures do without the gland.",
            "Scanner and diagnosis go together in these data, as the acquisition-only baseline shows. The "
            "figures with a vendor left out are the better guide to another hospital.",
            f"The probability holds where {cancer_count / case_count:.0%} of the scans have PDAC. It is far "
            "too high for screening.",
        ),
        licence="For non-commercial use only: it is derived from PANORAMA, which is licensed under CC BY-NC "
        "4.0.",
        notices=(
            "Not validated on drawn outlines or in IPMN.",
            "For non-commercial use only (CC BY-NC 4.0).",
        ),
    )


def build_model(table: pd.DataFrame) -> Model:
    """Train on every case, and fill in the card."""
    study = PanoramaStudy(table)
    variants = study.get_mask_variants(list(PREDICTORS))
    pipeline = study.fit_pipeline(build_classifier(), variants, study.all_rows)
    card = build_card(study, pipeline)
    model = export_pipeline(
        pipeline, pd.concat(variants), name=NAME, classes=CLASSES, card=card, protocol=load_protocol(NAME)
    )
    typical_ranges = {
        item.name: (item.typical_low, item.typical_high) for item in describe_inputs(variants[0])
    }
    inputs = []
    for feature in model.inputs:
        feature = replace(
            feature, typical_low=typical_ranges[feature.name][0], typical_high=typical_ranges[feature.name][1]
        )
        definition = get_feature_definition(feature.name)
        assert definition is not None
        # The other profile features are empty only if one of these is, and the error names just their
        # regions.
        is_required = "_profile_" not in feature.name or feature.name.endswith("_profile_Length")
        inputs.append(
            replace(feature, required=is_required, label=PREDICTORS[feature.name], unit=definition.unit)
        )
    return replace(model, inputs=tuple(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, default=RESOURCES / "Models" / f"{NAME}.json")
    parser.add_argument(
        "--table", type=Path, help="keep the measurements in this CSV, or reuse them if it exists"
    )
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    if arguments.table and arguments.table.exists():
        table = pd.read_csv(arguments.table, dtype=dict.fromkeys(INDEX_NAMES, str))
    else:
        table = measure_cohort(arguments.directory, arguments.jobs)
        if arguments.table:
            write_text(arguments.table, table.to_csv(index=False))
    model = build_model(table)
    save_model(model, arguments.out, overwrite=True)
    print(*model.card.performance, sep="\n")


if __name__ == "__main__":
    main()
