"""``hmnet models``: lists, describes and downloads models."""

from __future__ import annotations

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from typing import Any

import yaml

from hmnet_ros.errors import SettingError

Specs = Mapping[str, Any]
"""The ``ModelSpec`` or ``TrackerSpec`` of each of a model's tasks."""

_WIDTH = 100
_TASK_FACTS: dict[str, Callable[[Any], str]] = {
    "detection": lambda spec: ", ".join(spec.classes),
    "segmentation": lambda spec: ", ".join(spec.classes),
    "depth": lambda spec: (
        "{:g} to {:g} m, ".format(*spec.depth_range_m)
        + (
            f"at a focal length of {spec.focal_px:.0f} px, and corrected for yours"
            if spec.lens
            else "for the camera that it was trained on"
        )
    ),
    "tracking": lambda _: "one object of any class, chosen by its box",
}
"""What a model of each task reports."""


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
    from hmnet_ros.models.zoo import load_model, read_specs

    if arguments.download and not arguments.names:
        raise SettingError("--download needs the names of the models to fetch")
    if not arguments.names:
        _list()
    for name in arguments.names:
        if arguments.download:
            load_model(name)
        rows = list(_rows(name, read_specs(name)))
        print(name)
        for key, value in rows:
            lines = textwrap.wrap(value, _WIDTH, break_long_words=False, break_on_hyphens=False)
            print(f"  {key:13}", f"\n{'':16}".join(lines))


def _location(name: str) -> str:
    from hmnet_ros.models.catalogue import PUBLISHED
    from hmnet_ros.models.zoo import BUNDLED, cached_path

    if name in PUBLISHED:
        return "cached" if cached_path(name).exists() else "download"
    return "bundled" if name in BUNDLED else "file"


def _list() -> None:
    from hmnet_ros.models.catalogue import PUBLISHED
    from hmnet_ros.models.zoo import BUNDLED, cache_folder, read_specs

    print(f"{'name':20}{'task':14}{'frames':8}{'where':10}trained on")
    for name in (*BUNDLED, *PUBLISHED):
        spec, *others = read_specs(name).values()
        task = f"{1 + len(others)} tasks" if others else spec.task
        frames = "yes" if spec.uses_frames else "no"
        print(f"{name:20}{task:14}{frames:8}{_location(name):10}{spec.trained_on}")
    print(f"\nThe cache is {cache_folder()}. Set HMNET_CACHE to use another folder.")


def _rows(name: str, specs: Specs) -> Iterator[tuple[str, str]]:
    from hmnet_ros.models.catalogue import LICENCE, PUBLISHED
    from hmnet_ros.models.hmnet import ModelSpec
    from hmnet_ros.models.zoo import BUNDLED, cached_path, download_url

    first = next(iter(specs.values()))
    yield "trained on", first.trained_on
    yield "uses frames", "yes" if first.uses_frames else "no"
    yield "where", _location(name)
    if isinstance(first, ModelSpec):
        yield "sensor", "{}x{}".format(*first.sensor)
        yield "memories", ", ".join(map(str, first.architecture.channels)) + " channels"
    cards = yaml.safe_load((files("hmnet_ros.models") / "cards.yaml").read_bytes())
    if name in BUNDLED:
        yield from _card(cards["every task"])
    for task, spec in specs.items():
        yield task, _TASK_FACTS[task](spec)
        if name in BUNDLED:
            yield from _card(cards[task], indent="  ")
    if name in PUBLISHED:
        yield "file", str(cached_path(name))
        yield "source", download_url(name)
        yield "accuracy", f"{PUBLISHED[name].accuracy} (the authors' figure)"
        yield "licence", LICENCE


def _card(card: Mapping[str, list[str]], indent: str = "") -> Iterator[tuple[str, str]]:
    return ((indent + kind, " ".join(sentences)) for kind, sentences in card.items() if sentences)
