"""The rows that one entry of a case list contributes to a feature table."""

from functools import partial

from ...cohort.case_entry import CaseEntry
from ...cohort.feature_writer import RowUnit
from ...cohort.provenance import CaseRow
from ...errors import InputError, make_unknown_name_error
from ...protocol.settings import Protocol
from ..concurrent_loading import load_during_start_up

ROW_UNITS = ("case", "lesion", "segment")


def get_row_protocol(protocol: Protocol, per: RowUnit) -> Protocol:
    """Validate `per`, and return the protocol of the rows' features."""
    if per not in ROW_UNITS:
        raise make_unknown_name_error("row unit", per, ROW_UNITS, "per")
    if per == "segment":
        from ...io.cases.segments import make_segment_protocol

        return make_segment_protocol(protocol)
    if per == "lesion":
        from .extract import check_lesion_protocol

        check_lesion_protocol(protocol)
    return protocol


def extract_entry_rows(entry: CaseEntry, protocol: Protocol, per: RowUnit, engine: str) -> list[CaseRow]:
    """Extract one case, as one row or as a row for each lesion or segment."""
    if per == "segment":
        return _extract_segment_rows(entry, protocol, engine)
    with load_during_start_up(partial(entry.load, protocol), protocol) as case:
        from .extract import extract_case_lesions, get_extractor

        row = CaseRow(entry.case_id, None, entry.patient_id)
        if per == "lesion" and case.lesions:
            lesions = extract_case_lesions(case, protocol, engine).items()
            return [row._replace(features=features, part_id=lesion_id) for lesion_id, features in lesions]
        return [row._replace(features=get_extractor(engine)(case, protocol))]


def _extract_segment_rows(entry: CaseEntry, protocol: Protocol, engine: str) -> list[CaseRow]:
    from ...images.segments.redaction import redact_name
    from ...images.segments.selection import get_segment_number
    from .extract import iter_segment_features

    arguments = {
        name: value for name, value in entry.to_arguments().items() if name not in ("roles", "second_reader")
    }
    results = list(iter_segment_features(protocol=protocol, engine=engine, **arguments))
    segments = [segment for segment, _ in results]
    rows = []
    for index, (segment, result) in enumerate(results):
        segment_id = str(get_segment_number(segments, index))
        columns = {"segment_id": segment_id, "segment_name": redact_name(segment.name)}
        row = CaseRow(entry.case_id, None, entry.patient_id, part_id=segment_id, extra_columns=columns)
        rows.append(
            row._replace(error=str(result))
            if isinstance(result, InputError)
            else row._replace(features=result)
        )
    return rows
