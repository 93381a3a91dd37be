"""The Segment Editor effect that segments a cyst from one click."""

from PancreasRadiomicsEffects import effect_base, registration


class CystEffect(effect_base.SessionEffect):
    effect_name = registration.CYST_EFFECT_NAME
    icon_name = "CystEffect"
    is_seeded = True

    def get_options_class(self) -> type:
        from PancreasRadiomicsEffects.cyst_options import CystOptions

        return CystOptions

    def helpText(self) -> str:
        return (
            "<html>Click inside a cyst to segment it in 3D<br>. The segment includes the wall, septa and "
            "nodules.<p><b>Click</b> a part that was missed to add it. <b>Ctrl+click</b> a part to remove "
            "it. Undo reverts a click.<p>Masking does not apply. Check the result on every slice. "
            "A research tool, not a medical device.</html>"
        )
