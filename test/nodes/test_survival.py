"""Faults around a running node, and what it says of them."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from support import ROOT, random_events

pytest.importorskip("rclpy")

from event_camera_msgs.msg import EventPacket
from nodes.harness import (
    NO_FRAMES,
    QUEUE,
    SMALL,
    Driver,
    Statuses,
    collect,
    replay_through_node,
    running_node,
)
from sensor_msgs.msg import Image
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from hmnet_ros.events import SECOND, Frame
from hmnet_ros.events import messages as wire
from hmnet_ros.nodes.core.diagnostics import ERROR, OK, WARN
from hmnet_ros.nodes.core.replay import (
    TO_NODE,
    Listener,
    node_arguments,
    started,
)
from hmnet_ros.recordings.recording import BagMessage, BagTopic
from hmnet_ros.recordings.storage.writer import write_bag

pytestmark = pytest.mark.usefixtures("ros")
DEBUG = "/hmnet_detection/debug/image"
CLOCK = "hmnet_detection: clock"


@pytest.fixture
def helpers_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"), prepend=os.pathsep)


def test_each_fault_of_the_input_is_named_with_its_remedy_and_passes_with_its_cause():
    with running_node("detection", **SMALL) as listener:
        statuses, node = Statuses(listener), listener.node
        node.create_publisher(EventPacket, "/elsewhere", 1)
        frames = node.create_publisher(Image, "/image_raw", 1)
        frame = wire.image_message(Frame(10**18, np.zeros((48, 64), np.uint8)), "camera")
        status = statuses.expect("set events_topic to one of /elsewhere")
        assert status.level == WARN
        assert {pair.key: pair.value for pair in status.values}["model"] == "det-nano"

        driver = Driver(listener)
        assert statuses.expect("has had only events").level == WARN
        filming = node.create_timer(0.05, lambda: frames.publish(frame.data))
        assert statuses.expect("fit no clock", CLOCK).level == WARN
        filming.cancel()
        driver.seq_step = 2
        assert statuses.expect("lost packets").level == WARN
        driver.seq_step = 10
        assert "DDS profile" in statuses.expect("results withheld").message
        driver.seq_step, driver.lag_ns = 1, 30 * SECOND
        assert "synchronise" in statuses.expect("behind ROS time", CLOCK).message
        assert statuses.expect("check /image_raw").level == WARN

        driver.lag_ns, driver.sending = 0, False
        assert statuses.expect("which sends nothing").level == WARN
        junk = EventPacket(width=9, height=9, encoding="evt2")
        babbling = node.create_timer(0.1, lambda: driver.publisher.publish(junk))
        assert statuses.expect("cannot be decoded").level == WARN
        babbling.cancel()
        filming.reset()
        driver.sending, driver.ms_step = True, 0
        assert statuses.expect("stands still").level == WARN
        driver.ms_step = 20
        assert statuses.expect("running").level == OK
        filming.cancel()
        assert statuses.expect("in step", CLOCK).level == OK


@pytest.mark.usefixtures("helpers_importable")
def test_a_failing_worker_is_an_error_and_a_dead_one_ends_the_process():
    with (
        closing(Listener("detection")) as listener,
        started("nodes.sabotaged", *node_arguments(QUEUE | NO_FRAMES)) as node,
    ):
        statuses, orders = (
            Statuses(listener),
            listener.node.create_publisher(String, "/sabotage", 9),
        )
        Driver(listener)
        statuses.expect("running")
        for fault, text in (("poison", "non-finite"), ("hang", "inference stalled")):
            orders.publish(String(data=fault))
            assert statuses.expect(text).level == ERROR
            orders.publish(String())
            assert statuses.expect("running").level == OK
        assert listener.stats.non_finite_outputs > 0
        orders.publish(String(data="die"))
        assert statuses.expect("the device is gone").level == ERROR
        assert node.wait(30) != 0


@pytest.mark.usefixtures("helpers_importable")
def test_output_resumes_after_a_killed_player_and_goes_on_past_a_frozen_subscriber(drive):
    play = "hmnet_ros.cli", "play", str(drive), "--follow=/hmnet_detection/stats", *TO_NODE
    with running_node("detection") as listener:
        boxes = collect(listener, Detection2DArray, "/hmnet_detection/detections")
        pictures = collect(listener, Image, DEBUG)
        with started(*play) as player:
            listener.wait(lambda: boxes, 120)
            player.kill()
        listener.finish()
        assert listener.stats.resets == 0

        with started("nodes.subscriber") as other, started(*play, "--loop"):  # without /clock
            listener.wait(lambda: listener.node.count_subscribers(DEBUG) == 2, 60)
            listener.wait(lambda: listener.stats.resets >= 1 and pictures, 120)
            other.send_signal(signal.SIGSTOP)
            try:
                boxes.clear()
                pictures.clear()
                listener.wait(lambda: len(boxes) > 450 and len(pictures) > 30, 120)
            finally:
                other.send_signal(signal.SIGCONT)
        assert listener.stats.resets >= 4
        assert listener.stats.steps > 140 * (listener.stats.resets - 1)  # one reset a loop


def test_a_home_that_cannot_be_written_is_named(drive, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    inherited = {k: v for k, v in os.environ.items() if k not in ("ROS_HOME", "ROS_LOG_DIR")}
    command = [sys.executable, "-m", "hmnet_ros.cli", "play", drive]
    home = {"HOME": tmp_path / "file"}
    finished = subprocess.run(
        command, env=inherited | home, capture_output=True, text=True, timeout=60
    )
    assert finished.returncode == 1
    assert f"{tmp_path}/file/.ros/log" in finished.stderr


@pytest.mark.realtime
def test_event_arrays_of_30000_events_at_30_hz_all_arrive(tmp_path):
    def entry(i):
        events = random_events(1000 + 33 * i, 1033 + 33 * i, 30_000 / 33, (346, 260), i)
        header = wire.Header(int(events.t_ns[-1]), "camera")
        return BagMessage(header.stamp_ns, "/e", wire.event_array(events, header, 346, 260))

    write_bag(
        tmp_path / "bag", [BagTopic("/e", wire.EVENT_ARRAY, False, 1000)], map(entry, range(30))
    )
    output = replay_through_node("detection", [str(tmp_path / "bag")], QUEUE)
    assert (output.stats.messages, output.counters.faults(), len(output.messages)) == (30, {}, 176)
