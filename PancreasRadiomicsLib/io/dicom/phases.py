"""Recognition of the contrast phase in a DICOM series description. It does not import pydicom."""

import re

_CONTRAST = r"(iv )?(contrast[eo]?|con|km|kontrast(mittel)?|injection|mdc)"
#: "enhanced" states that contrast was given, but not when it was imaged.
_PHASE_PATTERNS = {
    "noncontrast": rf"(non?|without|wo|w/o|pre|ohne|sans|sin|senza) ?{_CONTRAST}|non ?enhanced|un ?enhanced"
    r"|nativ[eo]?|plain|nect|ncct|vnc|wo$|w/o$|pre$|^pre(?= (liver|abd|panc))",
    "arterial": r"art|arterial|arteriell?e?|arterios[ao]",
    "venous": r"ven|venous|venoes|venös|veineux|venos[ao]?|portal|portale|porto ?venous|portalven\w*|pvp?",
    "delayed": r"delay(ed|s)?|equilibrium|excretory|tardif",
    "enhanced": rf"(with|w/?|post|mit|avec) ?{_CONTRAST}|(w/o|wo|without) (and )?(w/?|with)"
    r"|w/ ?wo|with(?= and)|w(?= (and )?w/?o)|with(?= without)|pre (and )?post",
}
_PHASE = re.compile(
    "|".join(rf"(?<![^\W\d])(?P<{phase}>{pattern})(?![^\W\d])" for phase, pattern in _PHASE_PATTERNS.items())
)


def infer_phase(description: str) -> str:
    """Return the phase that `description` names: "noncontrast", "arterial", "venous" or "delayed".

    Returns "" if it names none or several, as the name of a whole examination does.
    """
    text = " ".join(re.sub(r"[^\w/]|_", " ", description.casefold()).split())
    phases = {match.lastgroup or "" for match in _PHASE.finditer(text)}
    if "noncontrast" not in phases:
        phases.discard("enhanced")
    return phases.pop() if len(phases) == 1 else ""
