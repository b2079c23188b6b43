"""Writing files so that nothing half written, and nothing overwritten unasked, is left behind."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hmnet_ros.errors import SettingError


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A temporary path of the same name, which moves to ``path`` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        partial = Path(folder) / path.name
        yield partial
        partial.replace(path)


def exists(path: Path) -> bool:
    """A link counts, even one that leads nowhere."""
    return path.is_symlink() or path.exists()


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if exists(path):
            raise SettingError(f"{path} exists already: remove it, or name another output")
