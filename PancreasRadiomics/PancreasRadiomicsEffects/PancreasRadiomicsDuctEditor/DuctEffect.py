"""The Segment Editor effect that traces a duct between two clicks."""

from PancreasRadiomicsEffects import effect_base, registration


class DuctEffect(effect_base.SessionEffect):
    effect_name = registration.DUCT_EFFECT_NAME
    icon_name = "DuctEffect"
    is_seeded = True

    def get_options_class(self) -> type:
        from PancreasRadiomicsEffects.duct_options import DuctOptions

        return DuctOptions

    def helpText(self) -> str:
        return (
            "<html>Click two points inside a visible duct to trace it<br>. The points may be on different "
            "slices. Each trace is added to the duct's segment, so a long duct can be traced in sections. "
            "Undo reverts a trace.<p>Masking does not apply. Check the result on every slice. "
            "A research tool, not a medical device.</html>"
        )
