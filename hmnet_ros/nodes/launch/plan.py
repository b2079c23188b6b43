"""The processes that a launch file starts, described without the ``launch`` package."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hmnet_ros.common.tasks import HMNET_TASKS
from hmnet_ros.errors import SettingError
from hmnet_ros.nodes.core.interfaces import CANNOT_START
from hmnet_ros.nodes.core.parameters import shared_model
from hmnet_ros.nodes.launch.arguments import COMMON_ARGUMENTS, LAUNCH_FILES
from hmnet_ros.nodes.launch.parameter_files import ParameterFiles, uses_sim_time

_LAYOUTS = {"depth": "depth.rviz"}
"""The RViz layouts of the nodes that show more than their debug image."""


@dataclass(eq=False)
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
    keeps_open: bool = False
    """Whether the launch lasts as long as this process. It ends with the last of those."""
    nodes: tuple[str, ...] = ()
    """The package's nodes in this process, as keys of ``NODES``."""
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
        self._has_several_nodes = len(file.nodes) > 1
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
        files = self._parameter_files(executable)
        return Process(
            "hmnet_ros",
            executable,
            self.namespace,
            name=f"hmnet_{executable}",
            parameters=[*files.paths],
            remappings=dict(remappings),
            respawn=self.arguments["respawn"],
            nodes=(executable,),
            parameter_files=files,
        )

    def model_nodes(self, tasks: Sequence[str]) -> list[Process]:
        """A node for each of these HMNet tasks. Those with the same model are in one process."""
        groups: dict[str, dict[str, ParameterFiles]] = {}
        for task in tasks:
            files = self._parameter_files(task)
            groups.setdefault(shared_model(task, files.model), {})[task] = files
        return [self._process_for(group) for group in groups.values()]

    def player_and_recorder(self, processes: Sequence[Process]) -> list[Process]:
        """What ``bag`` and ``record`` add to the processes of the nodes."""
        recorder = self._recorder(processes)
        nodes = [node for each in processes for node in each.nodes if node != "boxes3d"]
        return [*recorder, *self._player([*nodes, *(each.executable for each in recorder)])]

    def rviz_for(self, node: str) -> list[Process]:
        """RViz with a node's debug image and any point cloud, if ``rviz`` is set."""
        overlay = {"overlay": f"hmnet_{node}/debug/image"}
        return self.rviz(node, _LAYOUTS.get(node, "overlay.rviz"), overlay)

    def rviz(self, node: str, layout: str, remappings: Mapping[str, str]) -> list[Process]:
        """RViz with one of the package's layouts, if ``rviz`` is set."""
        frame = ["-f", self.arguments["fixed_frame"]] if "fixed_frame" in self.arguments else []
        viewer = Process(
            "rviz2",
            "rviz2",
            self.namespace,
            name=f"rviz_{node}",
            arguments=["-d", str(self._config_folder / layout), *frame],
            parameters=[{"use_sim_time": self.use_sim_time}],
            remappings=dict(remappings),
            required=False,
            keeps_open=bool(self.arguments["bag"]),
        )
        return [viewer] if self.arguments["rviz"] else []

    def _parameter_files(self, node: str) -> ParameterFiles:
        given = dict(self._given)
        if self._has_several_nodes and node not in HMNET_TASKS:
            given.pop("model", None)  # it names the HMNet that the other nodes share
        return ParameterFiles(node, self._config_folder / f"{node}.yaml", given)

    def _process_for(self, group: Mapping[str, ParameterFiles]) -> Process:
        first, *others = group
        if not others:
            return self.node(first, self.camera_topics)
        words = [str(word) for task, files in group.items() for word in (f"--{task}", *files.paths)]
        return Process(
            "hmnet_ros",
            "perception",
            self.namespace,
            arguments=words,
            remappings=dict(self.camera_topics),
            respawn=self.arguments["respawn"],
            nodes=tuple(group),
        )

    def _recorder(self, processes: Sequence[Process]) -> list[Process]:
        if not self.arguments["record"]:
            return []
        path = Path(self.arguments["record"]).expanduser().absolute()
        if path.exists():
            raise SettingError(f"{path} exists already: give record a new path, or remove it")
        renamed_outputs = {
            name.replace("~", each.name): target
            for each in processes
            for name, target in each.remappings.items()
            if name.startswith("~")
        }
        recorder = Process(
            "hmnet_ros",
            "recorder",
            self.namespace,
            arguments=[str(path), *(node for each in processes for node in each.nodes)],
            remappings=self.camera_topics | renamed_outputs,
        )
        return [recorder]

    def _player(self, wait_for: Sequence[str]) -> list[Process]:
        """``hmnet play``, which pauses while one of the named nodes is behind."""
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
            "--loop" if self.arguments["loop"] else "--no-loop",
            f"--rate={self.arguments['rate']}",
        ]
        for name in ("events_topic", "image_topic"):
            # A topic that the user has named is also the one to read from the bag.
            if self.arguments[name] != COMMON_ARGUMENTS[name].default:
                options.append(f"--{name.replace('_', '-')}={self.arguments[name]}")
        arguments = ["play", str(bag), *options]
        return [Process("hmnet_ros", "hmnet", self.namespace, arguments=arguments, keeps_open=True)]
