"""The Segment Editor effect with live values, contour refinement and a preview of perturbed contours."""

from PancreasRadiomicsEffects import effect_base, registration


class RadiomicsEffect(effect_base.SessionEffect):
    effect_name = registration.EFFECT_NAME
    icon_name = "Effect"

    def get_options_class(self) -> type:
        from PancreasRadiomicsEffects.effect_options import EffectOptions

        return EffectOptions

    def helpText(self) -> str:
        return (
            "<html>Follow the measurements and the result of a model as you edit<br>. "
            "The values stay in view while you use Paint or any other effect.<p>"
            "<b>Refine contour</b> moves the contour of the selected segment to the nearest edge in the "
            "source volume. <b>Preview</b> shows it dilated, eroded or randomly deformed, as in a stability "
            "analysis. Undo reverts both.<p>A research tool, not a medical device.</html>"
        )
