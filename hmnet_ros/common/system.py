"""What this process takes of its machine: memory, and a share of the cores."""

from __future__ import annotations

import os
import re
import socket
import uuid
import zlib
from pathlib import Path


def peak_memory_bytes() -> int:
    """Of this process alone. ``getrusage`` would count the one that started it too."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class CoreShare:
    """A claim to an equal part of the cores, among all who may run on the same ones.

    The claim is the name of a socket that never listens. It needs no folder, and ends with its
    process.
    """

    def __init__(self) -> None:
        cores = sorted(os.sched_getaffinity(0))
        self._cores, self._group = len(cores), b"hmnet_ros/%d/" % zlib.crc32(str(cores).encode())
        self._claim = socket.socket(socket.AF_UNIX)
        self._claim.bind(b"\0" + self._group + uuid.uuid4().hex.encode())

    def cores(self) -> int:
        claims = Path("/proc/net/unix").read_bytes().count(self._group)
        return max(1, self._cores // max(1, claims))

    def close(self) -> None:
        self._claim.close()
