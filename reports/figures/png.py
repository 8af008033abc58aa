"""A PNG encoder for images of flat colours.

Pillow tries four filters on each row of an RGB image, and has no option to omit them. On maps and charts they double
the time, and make the file no smaller.
"""

import struct
import zlib

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COMPRESSION_LEVEL = 2
METRES_PER_INCH = 0.0254


def encode_png(pixels: np.ndarray, dpi: int | None = None) -> bytes:
    """Encode RGB `pixels`, uint8 (height, width, 3). The file records the resolution `dpi`, if it is given."""
    height, width, _ = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), [(0, 0), (1, 0)])  # a row starts with its filter type, and 0 is none
    chunks = {b"IHDR": struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)}  # 8-bit RGB, not interlaced
    if dpi:
        chunks[b"pHYs"] = struct.pack(">2IB", *2 * [round(dpi / METRES_PER_INCH)], 1)
    chunks |= {b"IDAT": zlib.compress(rows.tobytes(), COMPRESSION_LEVEL), b"IEND": b""}
    return SIGNATURE + b"".join(_pack_chunk(chunk_type, content) for chunk_type, content in chunks.items())


def _pack_chunk(chunk_type: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + chunk_type + content + struct.pack(">I", zlib.crc32(chunk_type + content))
