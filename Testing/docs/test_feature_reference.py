"""The feature reference page."""

from PancreasRadiomicsLib.protocol.catalogue import get_feature_class, list_feature_class_names
from scripts.feature_reference import PAGE, render_page


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render_page(), "run python -m scripts.feature_reference"


def test_every_feature_and_choice_is_on_the_page():
    sections = dict(part.split("\n", 1) for part in render_page().split("\n## "))
    for class_name in list_feature_class_names():
        feature_class = get_feature_class(class_name)
        assert all(f"| `{feature}`" in sections[class_name] for feature in feature_class.features)
        assert all(text in sections[class_name] for text in (*feature_class.choices, feature_class.notation))
