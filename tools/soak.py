"""Loops a bag with dropped, repeated and damaged packets through every node at once.

python tools/soak.py MINUTES RATE

It fails if a node dies, stops publishing, or grows by 5% after the first tenth of the time.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in ("", "test"))

import numpy as np
from hmnet_ros.msg import Stats
from vision_msgs.msg import Detection3DArray

from hmnet_ros.cli.main import main as hmnet
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.nodes.core.process import isolate, ros_running
from hmnet_ros.nodes.core.replay import TO_NODE, Listener, node_arguments, started
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.storage.writer import write_bag
from tools.faults import with_faults

PASSES, SHARE = 10, 0.01


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def faulty_bag(folder):
    """Write a bag that repeats a simulated drive with new faults. Return a box to track."""
    assert hmnet(["simulate", f"{folder}/drive", "--duration=3", "--seed=0"]) == 0
    drive = open_recording(folder / "drive")
    intact = list(drive.messages())
    span_ns = intact[-1].arrival_ns - intact[0].arrival_ns
    entries = (
        entry._replace(arrival_ns=entry.arrival_ns + number * span_ns)
        for number in range(PASSES)
        for entry in with_faults(intact, number, SHARE)
    )
    write_bag(folder / "bag", drive.topics, entries)
    objects = json.loads((folder / "drive/labels.json").read_text())["frames"][0]["objects"]
    return max(objects, key=lambda each: each["visible"] * (each["box"][3] - each["box"][1]))["box"]


def main(minutes, rate, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    nodes = {name: {"model": task.bundled_model} for name, task in TASKS.items()}
    nodes["tracking"]["target"] = faulty_bag(folder)
    nodes["autoware"] = {"model": "det-nano", "device": "cpu"}
    words = {name: node_arguments(parameters) for name, parameters in nodes.items()}
    if find_spec("message_filters"):
        topics = {"detections": "detection", "depth/image": "depth", "depth/camera_info": "depth"}
        words["boxes3d"] = [
            "--ros-args",
            *(w for t, n in topics.items() for w in ("-r", f"{t}:=hmnet_{n}/{t}")),
        ]
    processes = {n: stack.enter_context(started(f"hmnet_ros.nodes.{n}", *words[n])) for n in words}

    listener, stats, boxes_3d = Listener("tracking"), {}, []
    for name in nodes:
        listener.node.create_subscription(
            Stats, f"hmnet_{name}/stats", lambda m, n=name: stats.update({n: m}), 1
        )
    listener.node.create_subscription(
        Detection3DArray, "hmnet_boxes3d/detections", lambda _: boxes_3d.append(0), 9, raw=True
    )
    listener.wait(lambda: len(stats) == len(nodes), 120)
    stack.enter_context(
        started("hmnet_ros.cli", "play", f"{folder}/bag", "--loop", f"--rate={rate}", *TO_NODE)
    )

    samples, started_s = {name: [] for name in processes}, time.monotonic()
    for tick in range(1, 101):
        listener.wait(lambda t=tick: time.monotonic() > started_s + t * 0.6 * minutes)
        for name, process in processes.items():
            assert process.poll() is None, f"{name} died"
            s = stats.get(name)
            work = (
                (s.outputs, s.latency_median_ms, s.latency_p99_ms) if s else (len(boxes_3d), 0, 0)
            )
            samples[name].append((resident_mb(process.pid), *work))

    print("node: early and late MB, median and p99 latency in ms; results; range of memory")
    for name, rows in samples.items():
        memory, outputs, median, p99 = np.array(rows)[10:].T
        pairs = (f"{np.median(x[:20]):.1f} {np.median(x[-20:]):.1f}" for x in (memory, median, p99))
        print(f"{name}: {', '.join(pairs)}; {outputs[-1]:.0f}; {np.ptp(memory) / memory[0]:.1%}")
    print(stats["detection"])
    for name, rows in samples.items():
        memory, outputs, *_ = np.array(rows)[10:].T
        assert (np.diff(outputs) > 0).all(), f"{name} stopped publishing"
        assert memory.max() < 1.05 * memory[0], f"{name} grew"


if __name__ == "__main__":
    isolate()
    with ros_running(), ExitStack() as stack:
        main(float(sys.argv[1]), float(sys.argv[2]), stack)
