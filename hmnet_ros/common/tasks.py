"""The table of tasks. A new task starts with a row here, and adds one to each layer's own table."""

import re
from typing import NamedTuple

from hmnet_ros.errors import SettingError


class Task(NamedTuple):
    bundled_model: str
    """The model that comes with the package, and that ``model:=auto`` stands for."""
    publish_rate: float | None
    """The default number of results per second. None is a result for every step."""
    needs_target: bool = False
    """Whether the user must first choose an object, by its box."""


TASKS = {
    "detection": Task("det-nano", None),
    "segmentation": Task("seg-nano", 20.0),
    "depth": Task("depth-nano", 20.0),
    "tracking": Task("track-nano", None, needs_target=True),
}
SHARED_MODEL = "nano"
"""The bundled model that has a head for each of HMNet's tasks."""
DEFAULT_TASK = "detection"
"""The task when neither a task nor a model is named."""
TARGET_TASK = "tracking"
"""The task when only a target's box is given."""
HMNET_TASKS = tuple(name for name, task in TASKS.items() if not task.needs_target)
"""The tasks that HMNet serves. They run on any stream, without a target."""


def parse_tasks(text: str) -> list[str]:
    """The tasks in a list such as ``detection, depth``."""
    names = re.findall(r"[^\s,;\[\]'\"]+", text)
    if not names or set(names) - TASKS.keys():
        raise SettingError(f"tasks must be some of {', '.join(TASKS)}, not {text!r}")
    return list(dict.fromkeys(names))
