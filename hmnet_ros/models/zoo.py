"""Finds a model by name or path, and downloads the published ones on first use."""

from __future__ import annotations

import http.client
import os
import re
import shutil
import sys
import urllib.request
from pathlib import Path

from tqdm import tqdm

from hmnet_ros.common.files import written_whole
from hmnet_ros.common.tasks import HMNET_TASKS, TASKS
from hmnet_ros.errors import ModelError
from hmnet_ros.models.catalogue import LICENCE, PUBLISHED, RELEASE_URL
from hmnet_ros.models.ceutrack import CEUTrack
from hmnet_ros.models.ceutrack.convert import is_released, load_released
from hmnet_ros.models.hmnet import HMNet, ModelSpec
from hmnet_ros.models.hmnet.convert import load_published
from hmnet_ros.models.weights import Model, load_weights, read_state_dict

_ONE_HEAD = {TASKS[task].bundled_model: task for task in HMNET_TASKS}
"""The names of ``nano`` with only one of its heads."""
_FOLDER = Path(__file__).parent / "bundled"
BUNDLED = dict.fromkeys(("nano", *_ONE_HEAD), _FOLDER / "nano.safetensors") | {
    "track-nano": _FOLDER / "track-nano.safetensors"
}
_TIMEOUT_S = 10


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hmnet_ros"
    return Path(os.environ.get("HMNET_CACHE") or default)


def cached_path(name: str) -> Path:
    return cache_folder() / PUBLISHED[name].file_name


def download_url(name: str) -> str:
    return f"{os.environ.get('HMNET_MODEL_URL') or RELEASE_URL}/{PUBLISHED[name].file_name}"


def load_model(model: str | os.PathLike[str], sensor: tuple[int, int] | None = None) -> Model:
    """A fresh copy of a model, by its name in the zoo or by its path.

    A file in the published format does not say which grid its initial memory has. It is taken to
    be that of ``sensor`` (width, height) if the cells number the same, and else the published one.

    Raises:
        ModelError: If it cannot be had. No other model is ever used instead.
    """
    name = os.fspath(model)
    if name in _ONE_HEAD:
        return load_hmnet("nano").with_tasks([_ONE_HEAD[name]])
    if name in BUNDLED:
        return load_weights(BUNDLED[name])
    if name in PUBLISHED:
        path = cached_path(name)
        if not path.exists():
            return _download(name)
        return load_published(read_state_dict(path), path, PUBLISHED[name].spec, sensor)
    path = Path(name).expanduser()
    if not path.is_file():
        raise ModelError(
            f"the model {name!r} is neither a file nor one of those that `hmnet models` lists"
        )
    if path.suffix == ".safetensors":
        return load_weights(path)
    tensors = read_state_dict(path)
    if is_released(tensors):
        return load_released(tensors, path)
    specs = {published.file_name: published.spec for published in PUBLISHED.values()}
    return load_published(tensors, path, specs.get(path.name), sensor)


def load_hmnet(model: str | os.PathLike[str], sensor: tuple[int, int] | None = None) -> HMNet:
    loaded = load_model(model, sensor)
    if not isinstance(loaded, HMNet):
        raise ModelError(f"{model} is a tracker, which needs a target, and not an HMNet")
    return loaded


def load_tracker(model: str | os.PathLike[str]) -> CEUTrack:
    loaded = load_model(model)
    if not isinstance(loaded, CEUTrack):
        raise ModelError(f"{model} is a model for {loaded.spec.task}, not for tracking")
    return loaded


def _download(name: str) -> HMNet:
    """Only a file that loads enters the cache."""
    url, path, spec = download_url(name), cached_path(name), PUBLISHED[name].spec
    try:
        with written_whole(path) as partial:
            with (
                urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response,
                partial.open("wb") as file,
            ):
                print(f"Downloading {url}. Licence: {LICENCE}.", file=sys.stderr)
                size = int(response.headers.get("Content-Length", 0))
                with tqdm.wrapattr(file, "write", total=size or None, desc=path.name) as counted:
                    shutil.copyfileobj(response, counted)
                if file.tell() < size:
                    raise OSError(f"it ended after {file.tell()} of {size} bytes")
            return _load_download(partial, spec)
    except (OSError, ValueError, http.client.HTTPException, ModelError) as error:
        raise ModelError(
            f"cannot download {url} into {path.parent} ({error}): put the file there yourself, "
            f"set HMNET_CACHE to another folder, "
            f"or use the bundled {TASKS[spec.task].bundled_model}"
        ) from error


def _load_download(path: Path, spec: ModelSpec) -> HMNet:
    """The file is about to be deleted, so the error says all that could be learnt from it."""
    try:
        return load_published(read_state_dict(path), path, spec)
    except ModelError as error:
        with path.open("rb") as file:
            start = file.read(40)
        cause = str(error).replace(str(path), "it")
        if error.__cause__:
            # torch wraps its one sentence of fact in advice to run the file's code.
            fact = str(error.__cause__).rpartition("WeightsUnpickler error:")[2].strip()
            cause += ": " + re.split(r"\. |\n", fact)[0]
        raise ModelError(
            f"what arrived is not that checkpoint: its {path.stat().st_size} bytes "
            f"start with {start!r}, and {cause}"
        ) from error
