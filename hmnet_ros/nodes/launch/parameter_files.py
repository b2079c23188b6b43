"""The parameter files that a launch file passes to one node."""

from __future__ import annotations

import json
import tempfile
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hmnet_ros.errors import SettingError, reraise
from hmnet_ros.nodes.core.parameters import NODES

_NO_TARGET = {"target": "", "target_id": 0}
"""A restarted tracker gets these, as the box and the id that it was given are out of date."""


class ParameterFiles:
    """Launch arguments override the user's parameter file, which overrides the defaults.

    Args:
        node: The node's key in ``NODES``.
        defaults_file: The package's parameter file for the node.
        given: The values of the launch arguments that are set.

    Raises:
        SettingError: If a value is not allowed, or the user's file cannot be read.
    """

    def __init__(self, node: str, defaults_file: Path, given: Mapping[str, Any]) -> None:
        self._declared = NODES[node].declarations()
        self._arguments = self._own(given)
        if f"{node}_model" in given:
            self._arguments["model"] = given[f"{node}_model"]
        (defaults,) = _sections(_read(defaults_file))
        if "bag" in given:
            defaults |= self._own({"overload": "queue"})
        user_files = _user_files(given)
        users = [section for path in user_files for section in _sections(_read(path), node)]
        self.model = str(ChainMap(self._arguments, *users[::-1], defaults).get("model", "auto"))
        """The model that the node will load, unless the user's file tells namespaces apart."""
        if not user_files:  # all values are known, so a bad one can be refused before any start
            NODES[node](**self._own(defaults) | self._arguments)
        if "use_sim_time" in given:
            self._arguments["use_sim_time"] = given["use_sim_time"]
        # ROS merges sections of one name, and ranks them by the name's first appearance. So the
        # defaults take the most common name, and the arguments one that no other file has.
        self.paths = [_temporary_file(), *user_files, _temporary_file()]
        """The files, in the order in which to pass them to the node."""
        write_parameters(self.paths[0], "/**", defaults)
        self._write_arguments()

    def prepare_restart(self) -> None:
        """Clear the parameters that a restarted node must not get again."""
        self._arguments |= self._own(_NO_TARGET)
        self._write_arguments()

    def _own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in self._declared}

    def _write_arguments(self) -> None:
        write_parameters(self.paths[-1], "/**/**", self._arguments)


def uses_sim_time(given: Mapping[str, Any]) -> bool:
    """Whether the launch argument, or else the user's parameter file, turns on simulated time."""
    sections = [section for path in _user_files(given) for section in _sections(_read(path))]
    return given.get("use_sim_time", any(section.get("use_sim_time") for section in sections))


def _user_files(given: Mapping[str, Any]) -> list[Path]:
    return [Path(given["params_file"]).expanduser()] if "params_file" in given else []


def _read(path: Path) -> Any:
    with reraise(SettingError, f"the params_file {path} cannot be read", OSError, yaml.YAMLError):
        if not path.exists():
            raise SettingError(f"the params_file {path} does not exist")
        return yaml.safe_load(path.read_bytes())


def _sections(tree: Any, node: str = "", name: str = "") -> list[dict[str, Any]]:
    """The parameters of every node that a file names, or of those that could be this one."""
    if not isinstance(tree, dict):
        return []
    if isinstance(tree.get("ros__parameters"), dict):
        fits = not node or name.rpartition("/")[2] in ("*", "**", f"hmnet_{node}")
        return [tree["ros__parameters"]] if fits else []
    return [
        section for key, branch in tree.items() for section in _sections(branch, node, str(key))
    ]


def _temporary_file() -> Path:
    with tempfile.NamedTemporaryFile(prefix="hmnet_params_", delete=False) as file:
        return Path(file.name)


def write_parameters(path: Path, name: str, values: Mapping[str, Any]) -> None:
    """Write JSON, which is valid YAML and quotes all text, so that ROS never guesses a type."""
    path.write_text(json.dumps({name: {"ros__parameters": values}}, ensure_ascii=False))
