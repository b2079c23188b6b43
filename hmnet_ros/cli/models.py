"""``hmnet models``: lists, describes and downloads models."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from hmnet_ros.errors import SettingError
from hmnet_ros.models.catalogue import LICENCE, PUBLISHED
from hmnet_ros.models.ceutrack import TrackerSpec
from hmnet_ros.models.hmnet import ModelSpec
from hmnet_ros.models.zoo import BUNDLED, cache_folder, cached_path, download_url, load_model

_TASK_FACTS: dict[str, dict[str, Callable[[ModelSpec], str]]] = {
    "depth": {"depth": lambda spec: "{:g} to {:g} m".format(*spec.depth_range_m)},
}
"""The further rows that describe a model of each task."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="MODEL",
        help="The models to describe, by name or by path. Without any, all models are listed.",
    )
    parser.add_argument(
        "--download", action="store_true", help="Download the named models into the cache."
    )


def run(arguments: Namespace) -> None:
    if arguments.download and not arguments.names:
        raise SettingError("--download needs the names of the models to fetch")
    if not arguments.names:
        _list()
    for name in arguments.names:
        # Describing a published model needs neither the network nor its file.
        offline = name in PUBLISHED and not arguments.download
        _describe(name, PUBLISHED[name].spec if offline else load_model(name).spec)


def _location(name: str) -> str:
    if name in PUBLISHED:
        return "cached" if cached_path(name).exists() else "download"
    return "bundled" if name in BUNDLED else "file"


def _list() -> None:
    specs = {name: load_model(name).spec for name in BUNDLED}
    specs |= {name: published.spec for name, published in PUBLISHED.items()}
    print(f"{'name':20}{'task':14}{'frames':8}{'where':10}trained on")
    for name, spec in specs.items():
        frames = "yes" if spec.uses_frames else "no"
        print(f"{name:20}{spec.task:14}{frames:8}{_location(name):10}{spec.trained_on}")
    print(f"\nThe cache is {cache_folder()}. Set HMNET_CACHE to use another folder.")


def _describe(name: str, spec: ModelSpec | TrackerSpec) -> None:
    rows = {
        "task": spec.task,
        "trained on": spec.trained_on,
        "uses frames": "yes" if spec.uses_frames else "no",
        "where": _location(name),
    }
    if isinstance(spec, ModelSpec):
        rows |= {
            "sensor": "{}x{}".format(*spec.sensor),
            "memories": ", ".join(map(str, spec.architecture.channels)) + " channels",
            "classes": ", ".join(spec.classes),
        }
        rows |= {key: fact(spec) for key, fact in _TASK_FACTS.get(spec.task, {}).items()}
    if name in PUBLISHED:
        rows |= {
            "file": str(cached_path(name)),
            "source": download_url(name),
            "accuracy": f"{PUBLISHED[name].accuracy} (the authors' figure)",
            "licence": LICENCE,
        }
    print(name, *(f"  {key:12} {value}" for key, value in rows.items() if value), sep="\n")
