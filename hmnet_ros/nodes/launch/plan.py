"""The processes that a launch file starts, described without the ``launch`` package."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.core.interfaces import CANNOT_START
from hmnet_ros.nodes.launch.arguments import COMMON_ARGUMENTS, LAUNCH_FILES
from hmnet_ros.nodes.launch.parameter_files import ParameterFiles, uses_sim_time


@dataclass
class Process:
    """One process to start. The fields up to ``respawn`` are those of launch_ros's ``Node``."""

    package: str
    executable: str
    namespace: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    parameters: list[Path | dict[str, Any]] = field(default_factory=list)
    remappings: dict[str, str] = field(default_factory=dict)
    respawn: bool = False
    required: bool = True
    """Whether the whole launch ends if this process fails and is not restarted."""
    parameter_files: ParameterFiles | None = None
    _has_run: bool = field(default=False, init=False)

    def on_exit(self, exit_status: int) -> bool:
        """Prepare any restart, and return whether the whole launch must end with an error.

        A node that has never got past its start is not restarted, as it would only fail again.
        """
        self._has_run |= exit_status != CANNOT_START
        if self.respawn and self._has_run:
            if self.parameter_files:
                self.parameter_files.prepare_restart()
            return False
        return self.required and exit_status != 0


class LaunchPlan:
    """Holds the values of a launch file's arguments, and makes its processes from them.

    Args:
        file_name: The launch file's key in ``LAUNCH_FILES``.
        texts: The launch arguments as the user typed them. An empty one counts as not set.
        config_folder: The package's ``config`` folder.

    Raises:
        SettingError: If a value is not allowed, or a file cannot be read. The methods do too.
    """

    def __init__(self, file_name: str, texts: Mapping[str, str], config_folder: Path) -> None:
        file, self._config_folder = LAUNCH_FILES[file_name], config_folder
        self._given = {
            name: declaration.parse(name, texts[name])
            for name, declaration in (file.arguments | file.parameters).items()
            if texts.get(name)
        }
        defaults = {name: declaration.default for name, declaration in file.arguments.items()}
        self.arguments: dict[str, Any] = defaults | self._given
        self.namespace: str = self.arguments["namespace"]
        self.use_sim_time = uses_sim_time(self._given)
        events = self.arguments["events_topic"]
        beside_events = re.sub("[^/]*$", "camera_info", events, count=1)
        self.camera_topics: dict[str, str] = {
            "events": events,
            "image_raw": self.arguments["image_topic"],
            "camera_info": self.arguments["camera_info_topic"] or beside_events,
        }
        """The remappings that connect a node to the camera's driver."""

    def node(self, executable: str, remappings: Mapping[str, str]) -> Process:
        """One of this package's nodes, named ``hmnet_<executable>``."""
        files = ParameterFiles(executable, self._config_folder / f"{executable}.yaml", self._given)
        return Process(
            "hmnet_ros",
            executable,
            self.namespace,
            name=f"hmnet_{executable}",
            parameters=[*files.paths],
            remappings=dict(remappings),
            respawn=self.arguments["respawn"],
            parameter_files=files,
        )

    def bag_player(self, wait_for: Iterable[str]) -> list[Process]:
        """``hmnet play``, if ``bag`` is set. It pauses while one of the named nodes is behind."""
        if not self.arguments["bag"]:
            return []
        bag = Path(self.arguments["bag"]).expanduser().absolute()
        if not bag.exists():
            raise SettingError(f"the recording {bag} does not exist")
        options = [
            "--follow=" + ",".join(f"hmnet_{node}/stats" for node in wait_for),
            f"--publish-events={self.camera_topics['events']}",
            f"--publish-images={self.camera_topics['image_raw']}",
            f"--publish-camera-info={self.camera_topics['camera_info']}",
            "--clock" if self.use_sim_time else "--no-clock",
        ]
        for name in ("events_topic", "image_topic"):
            # A topic that the user has named is also the one to read from the bag.
            if self.arguments[name] != COMMON_ARGUMENTS[name].default:
                options.append(f"--{name.replace('_', '-')}={self.arguments[name]}")
        arguments = ["play", str(bag), *options]
        return [Process("hmnet_ros", "hmnet", self.namespace, arguments=arguments)]

    def rviz_debug_image(self, node: str) -> list[Process]:
        """RViz with a node's debug image, if ``rviz`` is set."""
        return self.rviz(node, "overlay.rviz", remappings={"overlay": f"hmnet_{node}/debug/image"})

    def rviz(
        self, node: str, layout: str, *options: str, remappings: Mapping[str, str] | None = None
    ) -> list[Process]:
        """RViz with one of the package's layouts, if ``rviz`` is set."""
        viewer = Process(
            "rviz2",
            "rviz2",
            self.namespace,
            name=f"rviz_{node}",
            arguments=["-d", str(self._config_folder / layout), *options],
            parameters=[{"use_sim_time": self.use_sim_time}],
            remappings=dict(remappings or {}),
            required=False,
        )
        return [viewer] if self.arguments["rviz"] else []
