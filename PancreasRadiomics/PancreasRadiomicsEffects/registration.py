"""Registers the effects and the plugin. This runs when Slicer starts, so its imports must be fast."""

from functools import cache
from pathlib import Path

from PancreasRadiomicsBackend.slicer_types import QtObject

EFFECT_NAME = "Pancreas radiomics"
CYST_EFFECT_NAME = "Segment cyst"
DUCT_EFFECT_NAME = "Trace duct"
#: Slicer loads an effect's file as a module named after its directory, so each has a directory of its own.
_EFFECT_FILES = {
    EFFECT_NAME: "PancreasRadiomicsEditor/RadiomicsEffect.py",
    CYST_EFFECT_NAME: "PancreasRadiomicsCystEditor/CystEffect.py",
    DUCT_EFFECT_NAME: "PancreasRadiomicsDuctEditor/DuctEffect.py",
}


def create_effect(name: str) -> QtObject:
    """Return a new qSlicerSegmentEditorScriptedEffect for the effect called `name`."""
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource((Path(__file__).parent / _EFFECT_FILES[name]).as_posix())
    return effect


@cache
def register_effects_and_plugins() -> None:
    """Register the Segment Editor effects, the Segment Statistics plugin and the sorting of tables, once."""
    from SegmentStatistics import SegmentStatisticsLogic

    from PancreasRadiomicsPanel.views.table_sorting import enable_table_sorting

    from .statistics_plugin import PancreasRadiomicsSegmentStatisticsPlugin

    for name in _EFFECT_FILES:
        create_effect(name).self().register()
    SegmentStatisticsLogic.registerPlugin(PancreasRadiomicsSegmentStatisticsPlugin())
    enable_table_sorting()
