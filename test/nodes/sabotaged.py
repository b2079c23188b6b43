"""A detection node whose worker can be made to fail."""

import threading

from std_msgs.msg import String

from hmnet_ros.nodes.core.process import run_node
from hmnet_ros.nodes.detection import DetectionNode


class Sabotaged(DetectionNode):
    def __init__(self):
        super().__init__()
        self.fault, self.repaired = "", threading.Event()
        self.create_subscription(String, "sabotage", self.on_command, 10)

    def on_command(self, command):
        self.fault = command.data
        self.repaired.clear() if self.fault else self.repaired.set()

    def on_item(self, item):
        if self.fault == "poison":
            memories = self.live.engine._state.tensors
            memories["z1"] = memories["z1"] * float("nan")
        elif self.fault == "hang":
            self.repaired.wait()
        elif self.fault == "die":
            raise SystemExit("the device is gone")


if __name__ == "__main__":
    raise SystemExit(run_node(Sabotaged))
