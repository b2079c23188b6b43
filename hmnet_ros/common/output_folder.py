"""A command's results, which replace those of an earlier run only once they are complete."""

from __future__ import annotations

import json
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hmnet_ros.common.files import exists
from hmnet_ros.errors import SettingError


class OutputFolder:
    """Stages new results, and swaps them for the old ones when the run has succeeded.

    A hidden manifest lists the files that a run wrote, with their checksums, and only those are
    ever deleted. The one exception is that, with ``overwrite``, a new file replaces any file that
    has one of the ``names``.

    Args:
        folder: Where the results go.
        names: The files and subfolders of the results. The first also names the manifest.
        overwrite: Whether earlier results may be replaced.
        inputs: Files, and subfolders of files, that are never touched.
    """

    def __init__(
        self, folder: Path, names: Sequence[str], overwrite: bool, inputs: Iterable[Path] = ()
    ) -> None:
        self.folder, self._names, self._overwrite = folder, names, overwrite
        self._inputs = [path.resolve() for path in inputs]
        self._manifest = f".{names[0]}.files"
        self._checksums: dict[str, int] = {}
        self._staging = folder
        self._written: list[str] = []
        for name in () if overwrite else names:
            self._check_free(name)
        with suppress(FileNotFoundError, ValueError, TypeError):
            recorded = dict(json.loads((folder / self._manifest).read_bytes()))
            self._checksums = {name: recorded[name] for name in filter(self._is_result, recorded)}

    def adopt(self, names: Iterable[str]) -> None:
        """Treat these files as an earlier run's results, if that run wrote no manifest."""
        if not exists(self.folder / self._manifest):
            for name in filter(self._is_result, names):
                with suppress(FileNotFoundError):
                    self._checksums[name] = _checksum(self.folder / name)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The files of :meth:`new_file` move into place unless the block raises."""
        created = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.folder) as staging:
                self._staging = Path(staging)
                yield
                self._commit()
        except BaseException:
            with suppress(OSError):
                for path in created:
                    path.rmdir()
            raise

    def new_file(self, name: str) -> Path:
        """The temporary path for a file that will end up at ``name`` within the folder."""
        self._check_free(name)
        self._written.append(name)
        path = self._staging / name
        path.parent.mkdir(exist_ok=True)
        return path

    def written(self) -> list[Path]:
        """Those of ``names`` that this run made."""
        made = {Path(name).parts[0] for name in self._written}
        return [self.folder / name for name in self._names if name in made]

    def _is_result(self, name: str) -> bool:
        parts = Path(name).parts
        return bool(parts) and parts[0] in self._names and ".." not in parts

    def _is_input(self, name: str) -> bool:
        path = (self.folder / name).resolve()
        return path in self._inputs or (name not in self._names and path.parent in self._inputs)

    def _is_own(self, name: str) -> bool:
        """Whether an earlier run wrote it, and nobody has changed it since."""
        path = self.folder / name
        return (
            name in self._checksums and path.is_file() and _checksum(path) == self._checksums[name]
        )

    def _check_free(self, name: str) -> None:
        path = self.folder / name
        if not exists(path):
            return
        if not self._overwrite:
            raise SettingError(f"{path} exists already: pass --overwrite, or name another output")
        named = name in self._names and not path.is_dir()
        if self._is_input(name) or not (named or self._is_own(name)):
            raise SettingError(
                f"{path} is in the way, and is an input or not as an earlier run wrote it: "
                "move it, or name another output"
            )

    def _commit(self) -> None:
        self._written = [name for name in self._written if (self._staging / name).exists()]
        for name in self._written:  # again, as the run may have taken hours
            self._check_free(name)
        checksums = {name: _checksum(self._staging / name) for name in self._written}
        others = [n for n in self._checksums if n not in checksums and self._is_own(n)]
        kept = {name: self._checksums[name] for name in others if self._is_input(name)}
        (self._staging / self._manifest).write_text(json.dumps(checksums | kept))
        new = [*self._written, self._manifest]
        old = [name for name in (*others, *new) if name not in kept and exists(self.folder / name)]
        _move_all(
            [(self.folder / name, self._staging / f".old-{i}") for i, name in enumerate(old)]
            + [(self._staging / name, self.folder / name) for name in new]
        )


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Move every file or none: a failure or an interrupt moves them back."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            target.parent.mkdir(exist_ok=True)
            shutil.move(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not exists(source):
                shutil.move(target, source)
            elif target.is_file():  # half copied to another disk
                target.unlink()
        raise


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            checksum = zlib.crc32(data, checksum)
    return checksum
