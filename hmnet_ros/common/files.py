"""Writes files atomically, and refuses to overwrite what the user did not ask to replace."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hmnet_ros.errors import SettingError


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It moves to ``path`` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        partial = Path(folder) / path.name
        yield partial
        partial.replace(path)


def exists(path: Path) -> bool:
    """Like ``Path.exists``, but true for a broken symbolic link too."""
    return path.is_symlink() or path.exists()


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if exists(path):
            raise SettingError(f"{path} exists already: remove it, or name another output")
