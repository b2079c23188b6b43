"""The parameters that a launch file gives one node, and what it does when that node exits."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.core.parameters import NODES

CANNOT_START, DIED = 1, 2
"""The exit status of a node that fails before it runs, and of one that fails later."""
_FOR_ONE_SCENE = {"target": "", "target_id": 0}
"""What a restarted node gets instead of parameters that held only for the first one's stream."""


class NodePlan:
    """Launch arguments beat the user's parameter file, which beats the defaults.

    Args:
        node: Its key in ``NODES``.
        config: The package's parameter file for it.
        given: The values of the launch arguments that are set.

    Raises:
        SettingError: If a value is not allowed, or the user's file cannot be read.
    """

    def __init__(self, node: str, config: str, given: Mapping[str, Any]) -> None:
        self.node, self._declared = node, NODES[node].declarations()
        self._arguments = self._own(given)
        if f"{node}_model" in given:
            self._arguments["model"] = given[f"{node}_model"]
        (defaults,) = _sections(_read(Path(config)))
        if "bag" in given:
            defaults |= self._own({"overload": "queue"})
        users = [Path(given["params_file"]).expanduser()] if "params_file" in given else []
        sections = [section for path in users for section in _sections(_read(path))]
        if not users:
            NODES[node](**self._own(defaults) | self._arguments)  # before anything starts
        self.use_sim_time = given.get("use_sim_time", any(s.get("use_sim_time") for s in sections))
        if "use_sim_time" in given:
            self._arguments["use_sim_time"] = self.use_sim_time
        self._has_run = False
        # ROS merges sections of one name, and ranks them by the name's first appearance. So the
        # defaults take the most common name, and the arguments one that no other file has.
        self.files = [_temporary_file(), *users, _temporary_file()]
        """In the order in which the node is to get them."""
        _write(self.files[0], "/**", defaults)
        self._write_arguments()

    def may_restart(self, exit_status: int) -> bool:
        """Prepare a restart, unless the node never started and would only fail again."""
        self._has_run |= exit_status != CANNOT_START
        self._arguments |= self._own(_FOR_ONE_SCENE)
        self._write_arguments()
        return self._has_run

    def _own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in self._declared}

    def _write_arguments(self) -> None:
        _write(self.files[-1], "/**/**", self._arguments)


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except FileNotFoundError as error:
        raise SettingError(f"the params_file {path} does not exist") from error
    except (OSError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise SettingError(f"the params_file {path} cannot be read: {cause}") from error


def _sections(tree: Any) -> list[dict[str, Any]]:
    """The parameters of every node that a file names."""
    if not isinstance(tree, dict):
        return []
    if isinstance(tree.get("ros__parameters"), dict):
        return [tree["ros__parameters"]]
    return [section for branch in tree.values() for section in _sections(branch)]


def _temporary_file() -> Path:
    with tempfile.NamedTemporaryFile(prefix="hmnet_params_", delete=False) as file:
        return Path(file.name)


def _write(path: Path, name: str, values: Mapping[str, Any]) -> None:
    """As JSON, which is YAML with all its text quoted."""
    path.write_text(json.dumps({name: {"ros__parameters": values}}, ensure_ascii=False))
