"""Finds a model by name or path, and downloads the published ones on first use.

torch is imported only when a model is loaded as torch modules.
"""

from __future__ import annotations

import difflib
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hmnet_ros.common.tasks import HMNET_TASKS, SHARED_MODEL, TARGET_TASK, TASKS
from hmnet_ros.errors import ModelError
from hmnet_ros.models.catalogue import PUBLISHED, RELEASE_URL
from hmnet_ros.models.specs import read_header, read_manifest, reading, specs_in

if TYPE_CHECKING:
    from hmnet_ros.models.ceutrack import CEUTrack
    from hmnet_ros.models.graphs.graph_set import GraphSet
    from hmnet_ros.models.hmnet import HMNet
    from hmnet_ros.models.weights import Model

ModelName = str | os.PathLike[str]
"""A name from the zoo, or the path of a weight file, a checkpoint or an exported folder."""

_ONE_HEAD = {TASKS[task].bundled_model: task for task in HMNET_TASKS}
"""The names of ``nano`` with only one of its heads."""
_FOLDER = Path(__file__).parent / "bundled"
BUNDLED = dict.fromkeys((SHARED_MODEL, *_ONE_HEAD), _FOLDER / "nano.safetensors") | {
    "track-nano": _FOLDER / "track-nano.safetensors"
}


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hmnet_ros"
    return Path(os.environ.get("HMNET_CACHE") or default)


def cached_path(name: str) -> Path:
    return cache_folder() / PUBLISHED[name].file_name


def download_url(name: str) -> str:
    return f"{os.environ.get('HMNET_MODEL_URL') or RELEASE_URL}/{PUBLISHED[name].file_name}"


def is_exported(model: ModelName) -> bool:
    return not _in_zoo(model) and Path(model).expanduser().is_dir()


def has_torch() -> bool:
    return find_spec("torch") is not None


def read_specs(model: ModelName) -> dict[str, Any]:
    """The spec of each of a model's heads, by task. Only a checkpoint of the authors' is loaded.

    Raises:
        ModelError: If there is no such model, or it is damaged.
    """
    name = os.fspath(model)
    if name in PUBLISHED:
        return {PUBLISHED[name].spec.task: PUBLISHED[name].spec}
    path = _path(name)
    with reading(path):
        if path.is_dir():
            return specs_in(read_manifest(path))
        if path.suffix == ".safetensors":
            specs = specs_in(read_header(path))
            return {
                task: specs[task] for task in ([_ONE_HEAD[name]] if name in _ONE_HEAD else specs)
            }
    spec = load_model(model).spec
    return {spec.task: spec}


def chosen_tasks(model: ModelName, heads: Sequence[str], tasks: Sequence[str] = ()) -> list[str]:
    """``tasks``, or else all of a model's heads. Raises :class:`ModelError` if it lacks one."""
    if lacking := [task for task in tasks if task not in heads]:
        raise ModelError(f"{model} is a model for {' and '.join(heads)}, not for {lacking[0]}")
    if not tasks and TASKS[heads[0]].needs_target:
        raise ModelError(f"{model} is a tracker, which needs a target, and not an HMNet")
    return [*(tasks or heads)]


def stored_graphs(model: ModelName, tasks: Sequence[str] = ()) -> GraphSet:
    """The graphs of a bundled or an exported model, with the heads of :func:`chosen_tasks`."""
    from hmnet_ros.models.graphs.graph_set import bundled_graphs, exported_graphs

    specs = read_specs(model)
    chosen = {task: specs[task] for task in chosen_tasks(model, [*specs], tasks)}
    return (exported_graphs if is_exported(model) else bundled_graphs)(_path(model), chosen)


def load_model(model: ModelName, sensor: tuple[int, int] | None = None) -> Model:
    """A fresh copy of a model as torch modules, by its name in the zoo or by its path.

    A file in the published format does not say which grid its initial memory has. It is taken to
    be that of ``sensor`` (width, height) if the cells number the same, and else the published one.

    Raises:
        ModelError: If it cannot be had. No other model is ever used instead.
    """
    name = os.fspath(model)
    path = cached_path(name) if name in PUBLISHED else _path(name)
    if is_exported(model):
        raise ModelError(f"{model} is an exported model: name the one that it was exported from")
    if not has_torch():
        raise ModelError(
            f"this use of {model} needs PyTorch, which is not installed: run `pip install torch`. "
            "Without it, only the tuned path of a bundled or an exported model runs"
        )
    from hmnet_ros.models.ceutrack.convert import is_released, load_released
    from hmnet_ros.models.download import download
    from hmnet_ros.models.hmnet.convert import load_published
    from hmnet_ros.models.weights import load_weights, read_state_dict

    if name in _ONE_HEAD:
        return load_hmnet(SHARED_MODEL).with_tasks([_ONE_HEAD[name]])
    if name in PUBLISHED and not path.exists():
        return download(download_url(name), path, PUBLISHED[name].spec)
    if path.suffix == ".safetensors":
        return load_weights(path)
    tensors = read_state_dict(path)
    if is_released(tensors):
        return load_released(tensors, path)
    specs = {published.file_name: published.spec for published in PUBLISHED.values()}
    return load_published(tensors, path, specs.get(path.name), sensor)


def load_hmnet(
    model: ModelName, sensor: tuple[int, int] | None = None, tasks: Sequence[str] = ()
) -> HMNet:
    loaded: Any = load_model(model, sensor)
    chosen = chosen_tasks(model, [*loaded.specs], tasks)
    return loaded.with_tasks(chosen)


def load_tracker(model: ModelName) -> CEUTrack:
    loaded: Any = load_model(model)
    chosen_tasks(model, [*loaded.specs], [TARGET_TASK])
    return loaded


def _in_zoo(model: ModelName) -> bool:
    return os.fspath(model) in BUNDLED.keys() | PUBLISHED.keys()


def _path(model: ModelName) -> Path:
    name = os.fspath(model)
    path = BUNDLED.get(name) or Path(name).expanduser()
    if not (name and path.exists()):
        close = difflib.get_close_matches(name.lower(), [*BUNDLED, *PUBLISHED], 1)
        raise ModelError(
            f"the model {name!r} is neither a file nor one of those that `hmnet models` lists"
            + "".join(f". Did you mean {match}?" for match in close)
        )
    return path
