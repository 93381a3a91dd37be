"""Streaming decompression of voxel data."""

import bz2
from typing import BinaryIO

from isal import isal_zlib
from isal.igzip_lib import IsalError

from ..read_errors import FormatError
from .header import Compression

_READ_BYTES = 1 << 22
#: Accepts both a gzip and a zlib header.
_AUTODETECT_WBITS = 32 + isal_zlib.MAX_WBITS


class ZlibStream:
    """A gzip or zlib stream. The standard library's file objects read only gzip, and more slowly."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._pending = b""
        self._decompressor = isal_zlib.decompressobj(_AUTODETECT_WBITS)

    def read(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end. Raises `EOFError` for a truncated stream."""
        chunks = []
        while size > 0 and (not self._decompressor.eof or self._start_next_member()):
            data = self._pending or self._file.read(_READ_BYTES)
            try:
                chunk = self._decompressor.decompress(data, size)
            except IsalError as error:  # type: ignore[misc]  # Its stub declares an instance.
                raise _make_corruption_error() from error
            self._pending = self._decompressor.unconsumed_tail
            if not (data or chunk or self._decompressor.eof):
                raise EOFError
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def _start_next_member(self) -> bool:
        """Continue a gzip file that is a concatenation of members. Other trailing bytes are ignored."""
        self._pending = self._decompressor.unused_data + self._file.read(2)
        if not self._pending.startswith(b"\x1f\x8b"):
            return False
        self._decompressor = isal_zlib.decompressobj(_AUTODETECT_WBITS)
        return True


class Bzip2Stream:
    """A bzip2 stream, with the errors of `ZlibStream`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = bz2.BZ2File(file)

    def read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except OSError as error:
            raise _make_corruption_error() from error


type ByteStream = BinaryIO | ZlibStream | Bzip2Stream


def open_stream(file: BinaryIO, compression: Compression) -> ByteStream:
    """Return the decompressed content of `file`, from its current position."""
    if compression == "none":
        return file
    return ZlibStream(file) if compression == "zlib" else Bzip2Stream(file)


def read_exactly(stream: ByteStream, size: int) -> bytes:
    """Return the next `size` bytes of `stream`, or raise `EOFError`."""
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content


def _make_corruption_error() -> FormatError:
    return FormatError(
        "has compressed data that is corrupt (it fails to decompress or fails its checksum)",
        "corrupt_file",
        "copy or export it again",
    )
