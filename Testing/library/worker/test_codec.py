"""The encoding of messages between Slicer and its worker."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from PancreasRadiomicsLib.errors import InputError, Parameter
from PancreasRadiomicsLib.images.geometry import Box, Grid, Volume
from PancreasRadiomicsLib.modelling.serialization.model_file import list_bundled_models, load_model
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols, load_protocol
from PancreasRadiomicsLib.worker import codec
from PancreasRadiomicsLib.worker.messages import WorkerQueue

BUILTIN_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates(),
    lambda children: (
        st.lists(children)
        | st.lists(children).map(tuple)
        | st.frozensets(st.text())
        | st.dictionaries(st.text() | st.integers() | st.tuples(st.text(), st.integers()), children)
    ),
    max_leaves=12,
)
ARRAYS = npst.arrays(
    npst.boolean_dtypes() | npst.integer_dtypes() | npst.floating_dtypes(),
    npst.array_shapes(min_dims=0, max_dims=3, min_side=0),
)


def encode_to_bytes(message):
    return b"".join(codec.encode_message(message))


def encode_and_decode(message):
    (decoded,) = codec.MessageDecoder().feed(encode_to_bytes(message))
    return decoded


@given(
    st.lists(st.tuples(BUILTIN_VALUES, ARRAYS), min_size=1, max_size=3),
    st.integers(1, 90),
    st.binary(max_size=30),
)
def test_decoding_is_independent_of_chunk_size_and_of_bytes_between_messages(messages, chunk_size, noise):
    stream = b"".join(noise + encode_to_bytes((value, array.T)) for value, array in messages)
    decoder = codec.MessageDecoder()
    decoded = []
    for start in range(0, len(stream), chunk_size):
        decoded += decoder.feed(stream[start : start + chunk_size])
    for (actual_value, actual_array), (value, array) in zip(decoded, messages, strict=True):
        assert actual_value == value
        np.testing.assert_array_equal(actual_array, array.T, strict=True)


@given(st.lists(st.lists(st.integers(0, 5), max_size=5), max_size=8))
def test_arrays_that_are_sent_by_reference_arrive_with_their_content(messages):
    arrays = [np.full(10, index) for index in range(6)]
    for array in arrays[1:]:
        array.flags.writeable = False
    encoder = codec.MessageEncoder()
    decoder = codec.MessageDecoder()
    for indices in messages:
        arrays[0] += 10
        expected = [arrays[index] for index in indices]
        (actual,) = decoder.feed(b"".join(encoder.encode(codec.serialize_message(expected))))
        np.testing.assert_array_equal(actual, expected)


def test_a_read_only_array_is_sent_once():
    array = np.zeros(1000)
    array.flags.writeable = False
    encoder = codec.MessageEncoder()
    sizes = [len(b"".join(encoder.encode(codec.serialize_message(array)))) for _ in range(2)]
    assert sizes[1] < 200 < array.nbytes < sizes[0]


def test_the_decoder_reports_a_partial_message():
    stream = encode_to_bytes(np.zeros(100))
    decoder = codec.MessageDecoder()
    states = []
    for chunk in (b"noise", stream[:30], stream[30:-1], stream[-1:]):
        list(decoder.feed(chunk))
        states.append(decoder.has_partial_message)
    assert states == [False, True, True, False]


@pytest.mark.parametrize(
    "value",
    [
        Box((0, 0, 0), (1, 1, 1)),
        Grid((1, 2, 2)),
        Path("é/患者"),
        date(2024, 4, 3),
        WorkerQueue.BATCH,
        Parameter("roles", key="duct"),
    ],
)
def test_values_and_types_are_preserved(value):
    decoded = encode_and_decode(value)
    assert decoded == value
    assert type(decoded) is type(value)


def test_arrays_inside_records_and_nan_are_preserved():
    volume, nan = encode_and_decode((Volume(np.eye(2)[None], Grid((1, 2, 2))), np.float32("nan")))
    np.testing.assert_array_equal(volume.array, np.eye(2)[None], strict=True)
    assert np.isnan(nan)


def test_an_input_error_is_transferred_as_data():
    error = InputError(
        "No duct", code="role_missing", remedy=("add ", Parameter("roles", None, "duct")), value=5
    )
    assert encode_and_decode(error).to_dict() == error.to_dict()


def test_a_dataframe_preserves_identifiers_missing_values_and_precision():
    frame = pd.DataFrame({"case_id": ["001", "NA"], "a": [1 / 3, None]}).set_index("case_id")
    assert encode_and_decode(frame).to_dict("list") == {"case_id": ["001", "NA"], "a": [repr(1 / 3), ""]}


def test_bundled_protocols_and_models_are_unchanged():
    for name in list_bundled_protocols():
        assert encode_and_decode(load_protocol(name)) == load_protocol(name)
    for name in list_bundled_models():
        assert encode_and_decode(load_model(name)).to_dict() == load_model(name).to_dict()


def test_other_objects_are_not_encoded():
    with pytest.raises(TypeError, match="cannot be sent"):
        codec.encode_message(object())


@pytest.mark.parametrize("body", [{"record": [None, {}]}, {"enum": [None, "BATCH"]}])
@pytest.mark.parametrize("name", ["files:write_text", "files:Path", "worker.codec:MessageDecoder"])
def test_functions_and_other_classes_are_not_called(body, name):
    tagged_value = {tag: [name, content[1]] for tag, content in body.items()}
    header = json.dumps({"body": tagged_value, "layouts": [], "arrays": [], "retained": []}).encode()
    with pytest.raises(TypeError, match="is not a"):
        list(codec.MessageDecoder().feed(codec.MESSAGE_MARKER + len(header).to_bytes(8, "little") + header))


@given(st.tuples(*[st.slices(6)] * 3))
def test_any_view_of_a_retained_array_is_decoded_as_that_view(slices):
    array = np.arange(216).reshape(6, 6, 6).copy()
    array.flags.writeable = False
    encoder = codec.MessageEncoder()
    decoder = codec.MessageDecoder()
    for view in (
        array[1:3, 2:5, 1:],
        array[slices],
        array[slices].T,
        array[1],
        array.reshape(-1)[3:39].reshape(1, 6, 6),
    ):
        (actual,) = decoder.feed(b"".join(encoder.encode(codec.serialize_message(view))))
        np.testing.assert_array_equal(actual, view, strict=True)


def test_a_box_of_a_retained_array_is_not_sent_again():
    array = np.zeros((40, 40, 40))
    array.flags.writeable = False
    encoder = codec.MessageEncoder()
    messages = map(codec.serialize_message, (array[:30], array[5:, 2:]))
    first_size, second_size = (sum(map(len, encoder.encode(message))) for message in messages)
    assert second_size < 1000 < array.nbytes < first_size
