"""The compressions that bags use, unpacked as far as the data goes."""

from __future__ import annotations

import bz2
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
MAX_CHUNK_BYTES = 1 << 30


def read_up_to(file: IO[bytes], size: int) -> bytes:
    """Read with a limit, so that a damaged length cannot exhaust the memory."""
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a record claims to have {size} bytes")
    return file.read(size)


def unpack_chunk(data: bytes, compression: str) -> bytes:
    """Decompress a chunk. One that is cut short gives as much as it holds."""
    if compression in ("", "none"):
        return data
    return bytes(_DECOMPRESSORS[compression]().decompress(data))


def unpack_message(data: bytes) -> bytes:
    """A bag may compress each message. One that stays packed is counted as bad by its decoder."""
    if data.startswith(_ZSTD_MAGIC):  # as no CDR message does
        with suppress(zstd.ZstdError):
            return bytes(zstd.decompress(data))
    return data


def unpack_file(source: Path, target: Path) -> bool:
    """Returns whether the ``.zstd`` file was whole."""
    with zstd.open(source) as packed, target.open("wb") as unpacked:
        try:
            while data := packed.read1(1 << 20):
                unpacked.write(data)
        except (EOFError, zstd.ZstdError):
            return False
    return True
