"""Quote segment names in messages. A name may identify the patient, so stored messages redact it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_redaction_enabled = ContextVar("redaction_enabled", default=False)
_ANATOMICAL_TERMS_TEXT = """
    abdomen adenocarcinoma adrenal aip and aorta arterial artery background bile body bone bowel branch cancer
    carcinoma cava cbd celiac colon common contour copy cord ct ctv cyst cystic duct ductal duodenum edited
    external final gallbladder gland gtv head inferior ipmn itv ivc kidney label left lesion liver lung lymph
    main manual marker mask mass mcn mesenteric mpd mural neck neoplasm new node nodule of old organ pancreas
    pancreatic parenchyma pdac pnet portal ptv reader right roi sca scn seg segment segmentation skin sma
    small smv solid spinal spleen splenic stent stomach structure superior tail tissue tumor tumour uncinate
    vein vena venous vessel wall whole
"""
_ANATOMICAL_TERMS = frozenset(_ANATOMICAL_TERMS_TEXT.split())
_MAX_NAME_LENGTH = 60
_MAX_DIGIT_COUNT = 3


@contextmanager
def redact_segment_names() -> Iterator[None]:
    """Enable redaction in `quote_segment_name`, for messages that will be stored with results."""
    token = _redaction_enabled.set(True)
    try:
        yield
    finally:
        _redaction_enabled.reset(token)


def quote_segment_name(name: object) -> str:
    """Return `name` in quotes, redacted if `redact_segment_names` is active."""
    text = "".join(char if char.isprintable() else "?" for char in str(name)[:_MAX_NAME_LENGTH])
    return f"'{redact_name(text) if _redaction_enabled.get() else text}'"


def redact_name(name: str) -> str:
    """Replace each word that is not an anatomical term with "*", and the digits too if there are many."""
    text = re.sub(
        r"[^\W\d_]{2,}", lambda word: word[0] if word[0].casefold() in _ANATOMICAL_TERMS else "*", name
    )
    return re.sub(r"\d+", "*", text) if sum(map(str.isdigit, text)) > _MAX_DIGIT_COUNT else text
