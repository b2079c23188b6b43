"""An interrupt during start-up ends a node, whatever a library does with it."""

import signal
import subprocess
import sys

import pytest

pytest.importorskip("rclpy")

pytestmark = pytest.mark.usefixtures("ros")
NODE = """
import signal
from rclpy.node import Node
from hmnet_ros.nodes.core.process import Program, run_node

class Starting(Program, Node):
    def start(self):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            {}

raise SystemExit(run_node(lambda: Starting("starting")))
"""


@pytest.mark.parametrize(
    ("reaction", "status"),
    [
        ("pass", 0),
        ("raise ImportError", 0),
        ("signal.raise_signal(signal.SIGTERM); signal.pause()", -signal.SIGTERM),
    ],
)
def test_a_swallowed_interrupt_still_ends_the_node_and_sigterm_is_never_ignored(reaction, status):
    command = [sys.executable, "-c", NODE.format(reaction)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, "Traceback" in finished.stderr) == (status, False)
