"""This process's use of the machine: its peak memory, and its share of the cores."""

from __future__ import annotations

import ctypes
import os
import re
import socket
import uuid
import zlib
from pathlib import Path


def peak_memory_bytes() -> int:
    """The peak resident memory. ``getrusage`` would include that of the parent process."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def return_freed_memory() -> None:
    """glibc keeps what loading a model has freed, though it is never needed again."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def default_threads() -> int:
    """One for each physical core that this process may use, and no more than OMP_NUM_THREADS."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings.read_text() if siblings.exists() else str(cpu))
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(len(cores), int(limit) if limit.isdecimal() else 0) or len(cores)


class CoreShare:
    """Divides the cores equally among the nodes that have the same CPU affinity.

    Each node binds an abstract Unix socket, which never listens, and counts the names of the
    others. Unlike a lock file, such a name needs no folder and disappears with its process.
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
