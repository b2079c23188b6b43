"""What our files say about their models. Reading it needs no torch."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

from hmnet_ros.errors import ModelError
from hmnet_ros.models.ceutrack import TrackerArchitecture, TrackerSpec
from hmnet_ros.models.hmnet import Architecture, ModelSpec

FORMAT_VERSION = 4
"""Of weight files. Earlier formats hold one head, under other names. Sizes that they lack are 0."""
HEADER_KEY = "hmnet_ros"
EXPORT_FORMAT_VERSION = 1
MANIFEST = "manifest.json"
TOLERANCE = 0.05
"""The root mean square by which a runtime may miss an output, over that output's spread.
docs/measurements.md has the error that half precision explains."""

Spec = ModelSpec | TrackerSpec


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Raises :class:`ModelError` for whatever shows a file to be damaged or foreign."""
    try:
        yield
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is damaged or not an hmnet_ros model ({error})") from error


def check_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise ModelError(f"{path} has format {version}: upgrade hmnet_ros to read it")


def read_header(path: Path) -> dict[str, Any]:
    """Of a weight file."""
    with safetensors.safe_open(path, framework="np") as file:
        header = json.loads((file.metadata() or {})[HEADER_KEY])
    check_format(path, header["format"], FORMAT_VERSION)
    return header


def read_manifest(folder: Path) -> dict[str, Any]:
    """Of an exported model."""
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"{folder} has no {MANIFEST}, so `hmnet export` did not write it")
    manifest = json.loads((folder / MANIFEST).read_bytes())
    check_format(folder, manifest["format"], EXPORT_FORMAT_VERSION)
    return manifest


def specs_in(header: Mapping[str, Any]) -> dict[str, Any]:
    """Each head's spec by its task, from a weight file's header, a checkpoint or a manifest."""
    specs = map(_spec, header["specs"] if "specs" in header else [header["spec"]])
    return {spec.task: spec for spec in specs}


def _spec(stored: Mapping[str, Any]) -> Spec:
    fields = _with_tuples(stored)
    sizes = _with_tuples(fields.pop("architecture"))
    if fields["task"] == TrackerSpec.task:
        return TrackerSpec(TrackerArchitecture(**sizes), **fields)
    return ModelSpec(Architecture(**sizes), **fields)


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in dict(fields).items()}
