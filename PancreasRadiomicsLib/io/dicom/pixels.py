"""Decoding of DICOM pixel data to stored values."""

import io
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder, iter_pixels

from ...images.geometry import Array
from ...images.sitk_conversion import get_array_view
from ..read_errors import FormatError, make_conflict_error, make_unsupported_error, quote_value
from ..volumes.header import write_temp_file
from .datasets import get_frame_count, get_string, get_unsigned, make_attribute_error

#: Enough frames to amortise a call to SimpleITK, and few enough to stay in the processor's cache.
_BATCH_FRAME_COUNT = 12
_KNOWN_SYNTAXES = frozenset(uid.AllTransferSyntaxes)
_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
#: These allow both lossless and lossy compression.
_POSSIBLY_LOSSY_SYNTAXES = (uid.JPEG2000, uid.JPEG2000MC, uid.HTJ2K)


def get_transfer_syntax(dataset: Dataset) -> uid.UID:
    """Return the transfer syntax, which must be one that the standard defines."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not isinstance(syntax, uid.UID) or syntax not in _KNOWN_SYNTAXES:
        raise make_unsupported_error("a private or unknown TransferSyntaxUID", "export it uncompressed")
    return syntax


def has_lossy_syntax(dataset: Dataset) -> bool:
    """Return whether the transfer syntax is lossy, or may be and the file does not deny it."""
    syntax = get_transfer_syntax(dataset)
    is_denied = get_string(dataset, "LossyImageCompression") == "00"
    return syntax in _LOSSY_SYNTAXES or (syntax in _POSSIBLY_LOSSY_SYNTAXES and not is_denied)


class PixelFormat(NamedTuple):
    """The encoding of a greyscale frame."""

    syntax: uid.UID
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    is_signed: bool

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Read and validate the Image Pixel module."""
        photometric = get_string(dataset, "PhotometricInterpretation") or "MONOCHROME2"
        if get_unsigned(dataset, "SamplesPerPixel", 1) != 1 or not photometric.startswith("MONOCHROME"):
            raise make_unsupported_error(
                f"colour pixels (by SamplesPerPixel or PhotometricInterpretation {quote_value(photometric)})",
                "export the original greyscale series",
            )
        bits_allocated = get_unsigned(dataset, "BitsAllocated")
        if bits_allocated not in (1, 8, 16, 32, 64):
            raise make_unsupported_error(f"BitsAllocated {bits_allocated}", "export it with 16 bits")
        bits_stored = get_unsigned(dataset, "BitsStored", bits_allocated)
        if not 0 < bits_stored <= bits_allocated:
            raise make_conflict_error(f"BitsStored {bits_stored}", f"BitsAllocated {bits_allocated}")
        if (high_bit := get_unsigned(dataset, "HighBit", bits_stored - 1)) != bits_stored - 1:
            raise make_conflict_error(f"HighBit {high_bit}", f"BitsStored {bits_stored}")
        if (representation := get_unsigned(dataset, "PixelRepresentation")) > 1:
            raise make_attribute_error("PixelRepresentation")
        rows = get_unsigned(dataset, "Rows")
        columns = get_unsigned(dataset, "Columns")
        return cls(
            get_transfer_syntax(dataset), rows, columns, bits_allocated, bits_stored, bool(representation)
        )

    def check_length(self, byte_count: int, frame_count: int) -> None:
        """Raise `FormatError` unless uncompressed pixel data of `byte_count` holds `frame_count` frames."""
        row_bits = self.columns * self.bits_allocated
        expected_count = (frame_count * self.rows * row_bits + 7) // 8
        if not 0 <= byte_count - expected_count < max(row_bits // 8, 3):
            raise make_conflict_error(
                f"PixelData with a length of {byte_count:,} bytes",
                f"the {expected_count:,} that Rows, Columns, BitsAllocated and NumberOfFrames require",
            )

    def decode_native_frame(self, source: BinaryIO, frame: int, frame_count: int) -> Array:
        """Decode one frame of the uncompressed pixel data at which `source` is positioned."""
        options: dict[str, Any] = {
            "rows": self.rows,
            "columns": self.columns,
            "number_of_frames": frame_count,
            "samples_per_pixel": 1,
            "photometric_interpretation": "MONOCHROME2",
            "bits_allocated": self.bits_allocated,
            "bits_stored": self.bits_stored,
            "pixel_representation": int(self.is_signed),
            "pixel_keyword": "PixelData",
            "pixel_vr": "OW",
            "view_only": True,
            "correct_unused_bits": False,
        }
        array, _ = get_decoder(self.syntax).as_array(source, index=frame, validate=False, **options)
        return array.reshape(self.rows, self.columns)

    def decode_compressed_frames(self, frames: Iterable[bytes]) -> Iterator[Array]:
        """Decode with SimpleITK, which includes on every platform the codecs that pydicom needs plugins for.

        It gets a minimal file of the frames, so it does not parse each slice's header again, a corrupt header
        cannot exhaust its memory, and no patient data reaches the temporary directory.
        """
        for batch in batched(frames, _BATCH_FRAME_COUNT):
            try:
                with write_temp_file(self._encode_minimal_file(batch), ".dcm") as temp_path:
                    array = get_array_view(sitk.ReadImage(temp_path, imageIO="GDCMImageIO"))
            except RuntimeError as error:
                raise self._make_decoding_error() from error
            if array.size != len(batch) * self.rows * self.columns:
                raise self._make_decoding_error()
            yield from array.reshape(len(batch), self.rows, self.columns)

    def clear_unused_bits(self, array: Array) -> Array:
        """Drop the bits above BitsStored, which may hold anything. The `decode_*` methods leave them."""
        unused_bit_count = 8 * array.itemsize - self.bits_stored
        return array << unused_bit_count >> unused_bit_count if unused_bit_count > 0 else array

    def _make_decoding_error(self) -> FormatError:
        return FormatError(
            f"has pixel data that cannot be decoded as '{self.syntax.name}'",
            "corrupt_file",
            "export it again, uncompressed",
        )

    def _encode_minimal_file(self, frames: tuple[bytes, ...]) -> bytes:
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = self.syntax
        dataset.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
        dataset.SOPInstanceUID = "1.2"
        dataset.SamplesPerPixel = 1
        dataset.PhotometricInterpretation = "MONOCHROME2"
        dataset.NumberOfFrames = len(frames)
        dataset.Rows = self.rows
        dataset.Columns = self.columns
        dataset.BitsAllocated = self.bits_allocated
        dataset.BitsStored = self.bits_stored
        dataset.HighBit = self.bits_stored - 1
        dataset.PixelRepresentation = int(self.is_signed)
        dataset.add_new("PixelData", "OB", encapsulate(list(frames), has_bot=False))
        content = io.BytesIO()
        pydicom.dcmwrite(content, dataset, enforce_file_format=True)
        return content.getvalue()


def split_frames(source: BinaryIO | bytes, frame_count: int) -> list[bytes]:
    """Split encapsulated pixel data into its compressed frames."""
    frames = list(generate_frames(source, number_of_frames=frame_count))
    if len(frames) != frame_count or not all(frames):
        raise make_conflict_error(f"NumberOfFrames {frame_count}", "the compressed frames in its PixelData")
    return frames


def iter_dataset_frames(dataset: Dataset, frames: list[int]) -> Iterator[Array]:
    """Yield the stored values of `frames` of a dataset that is in memory."""
    pixel_format = PixelFormat.from_dataset(dataset)
    frame_count = get_frame_count(dataset)
    pixel_data = dataset.get("PixelData")
    if not isinstance(pixel_data, bytes):
        raise make_attribute_error("PixelData")
    if not frames:
        return
    if not pixel_format.syntax.is_encapsulated and pixel_format.bits_allocated == 1:
        yield from _iter_bit_frames(pixel_data, pixel_format, frames, frame_count)
    elif not pixel_format.syntax.is_encapsulated:
        pixel_format.check_length(len(pixel_data), frame_count)
        yield from iter_pixels(dataset, indices=frames)
    elif pixel_format.bits_allocated > 1:
        compressed_frames = split_frames(pixel_data, frame_count)
        arrays = pixel_format.decode_compressed_frames(compressed_frames[frame] for frame in frames)
        yield from map(pixel_format.clear_unused_bits, arrays)
    elif get_decoder(pixel_format.syntax).is_available:  # SimpleITK does not decode 1-bit frames.
        yield from iter_pixels(dataset, indices=frames)
    else:
        raise make_unsupported_error(
            f"1-bit frames in '{pixel_format.syntax.name}'", "export it uncompressed"
        )


def _iter_bit_frames(
    pixel_data: bytes, pixel_format: PixelFormat, frames: list[int], frame_count: int
) -> Iterator[Array]:
    """Unpack 1-bit frames. pydicom misplaces a frame that does not start on a byte boundary."""
    pixel_count = pixel_format.rows * pixel_format.columns
    stride_bits = _find_frame_stride(len(pixel_data), pixel_format, frame_count)
    for frame in frames:
        first_byte, first_bit = divmod(frame * stride_bits, 8)
        packed = np.frombuffer(pixel_data, np.uint8, (first_bit + pixel_count + 7) // 8, first_byte)
        bits = np.unpackbits(packed, bitorder="little")[first_bit : first_bit + pixel_count]
        yield bits.reshape(pixel_format.rows, pixel_format.columns)


def _find_frame_stride(byte_count: int, pixel_format: PixelFormat, frame_count: int) -> int:
    """Return the bits from one frame to the next, which the length of the pixel data reveals.

    The standard has no padding between frames, but older writers padded each to a byte or to 16 bits.
    """
    pixel_count = pixel_format.rows * pixel_format.columns
    for alignment_bits in (1, 8, 16):
        stride_bits = -(-pixel_count // alignment_bits) * alignment_bits
        expected_count = -(-frame_count * stride_bits // 8)
        if byte_count in (expected_count, expected_count + expected_count % 2):
            return stride_bits
    pixel_format.check_length(byte_count, frame_count)
    return pixel_count
