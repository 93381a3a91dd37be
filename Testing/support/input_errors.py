"""An assertion on the code and the message of an `InputError`."""

from contextlib import contextmanager

import pytest

from PancreasRadiomicsLib.errors import InputError


@contextmanager
def raises_code(code, pattern=None):
    """Assert that the block raises `InputError` with `code`, and with a message that matches `pattern`."""
    with pytest.raises(InputError, match=pattern) as caught:
        yield caught
    assert caught.value.code == code, str(caught.value)
