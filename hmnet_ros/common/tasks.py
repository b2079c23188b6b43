"""The tasks, and what each does unless told otherwise."""

import re
from typing import NamedTuple

from hmnet_ros.errors import SettingError


class Task(NamedTuple):
    default_model: str
    bundled_model: str
    publish_rate: float | None
    """None is a result for every step."""


TASKS = {
    "detection": Task("det-nano", "det-nano", None),
    "segmentation": Task("dsec-b3", "seg-nano", 20.0),
    "depth": Task("mvsec-b3-fuse", "depth-nano", 20.0),
    "tracking": Task("track-nano", "track-nano", None),
}
HMNET_TASKS = ("detection", "segmentation", "depth")
"""Those that need no target."""


def parse_tasks(text: str) -> list[str]:
    """The tasks in a list such as ``detection, depth``."""
    names = re.findall(r"[^\s,;\[\]'\"]+", text)
    if not names or set(names) - TASKS.keys():
        raise SettingError(f"tasks must be some of {', '.join(TASKS)}, not {text!r}")
    return list(dict.fromkeys(names))
