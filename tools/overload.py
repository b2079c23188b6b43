"""Finds the load that a node can carry, and watches it under 2, 10 and 30 times that.

python tools/overload.py detection|segmentation|depth MODEL events|speed [WIDTH HEIGHT]

The load is more events in real time, or the same events played faster.
"""

import struct
import sys
import time
from pathlib import Path

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in ("", "test"))

import numpy as np
from event_camera_msgs.msg import EventPacket
from nodes.harness import Statuses
from rclpy.qos import qos_profile_sensor_data
from support import EPOCH, packet

from hmnet_ros.events import MS, SECOND
from hmnet_ros.nodes.core.process import isolate, ros_running
from hmnet_ros.nodes.core.replay import Listener, node_arguments, started
from tools.soak import resident_mb

PACKET_MS = 5
REMEDIES = ("skipped_outputs", "widened_windows", "dropped_events", "dropped_messages")


class Camera:
    """Sends evt3 packets in real time. That format's vector words make a flood cheap to send."""

    def __init__(self, listener, sensor):
        self.listener, self.sensor, self.seq = listener, sensor, 0
        self.publisher = listener.node.create_publisher(
            EventPacket, "/events", qos_profile_sensor_data
        )
        self.captured_s = [0.0]  # at the end of each packet

    def play(self, events_per_s, speed, seconds):
        rng, (width, height) = np.random.default_rng(0), self.sensor
        runs = max(1, round(events_per_s * PACKET_MS / 1000 / 24))
        rows, bases = rng.integers(height, size=runs), 0x3000 | rng.integers(width - 24, size=runs)
        body = np.column_stack([rows, bases, *np.full((2, runs), 0x4FFF)]).astype("<u2").ravel()
        due_s = started_s = time.monotonic()
        while due_s < started_s + seconds:
            due_s += PACKET_MS / 1000 / speed
            while (left_s := due_s - time.monotonic()) > 0:
                self.listener.spin(left_s)
            t_us = self.seq * PACKET_MS * 1000
            words = np.concatenate(
                [[0x8000 | t_us >> 12 & 0xFFF, 0x6000 | t_us & 0xFFF], body],
                dtype="<u2",
                casting="unsafe",
            )
            stamp = EPOCH + 1000 * t_us
            self.publisher.publish(packet("evt3", words, self.seq, 0, stamp, self.sensor).data)
            self.captured_s.append(time.monotonic())
            self.seq += 1
        return started_s


class TimingListener(Listener):
    def __init__(self, task):
        self.arrivals = []
        super().__init__(task)

    def on_result(self, data):
        sec, nanosec = struct.unpack_from("<iI", data, 4)
        self.arrivals.append((time.monotonic(), (sec * SECOND + nanosec - EPOCH) / MS))


def main(task, model, kind, *sensor):
    sensor = tuple(map(int, sensor)) or (346, 260)
    parameters = {"model": model, "expected_width": sensor[0], "expected_height": sensor[1]}
    with started(f"hmnet_ros.nodes.{task}", *node_arguments(parameters)) as node:
        listener = TimingListener(task)
        statuses, camera = Statuses(listener), Camera(listener, sensor)
        listener.wait(lambda: listener.stats or node.poll() is not None, 120)

        def play(load, seconds):
            """Returns each result's time since the start, event time and age."""
            listener.arrivals.clear()
            rate, speed = (load * 1e6, 1) if kind == "events" else (1e6, load)
            started_s = camera.play(rate, speed, seconds)
            times_s, events_ms = np.reshape(listener.arrivals, (-1, 2)).T
            # A window can close only once the packet after it has been sent.
            sent_s = np.take(camera.captured_s, (events_ms // PACKET_MS).astype(int) + 1)
            return times_s - started_s, events_ms, 1000 * (times_s - sent_s)

        def remedies():
            return sum(getattr(listener.stats, name) for name in REMEDIES)

        low, high = 0.05, 50.0
        for _ in range(6):
            play(low, 0.6)
            before, load = remedies(), (low * high) ** 0.5
            play(load, 1.5)
            carried = remedies() == before and listener.stats.backlog_ms < 20
            low, high = (load, high) if carried else (low, load)
        play(low, 1.5)
        stats = listener.stats
        step_ms = PACKET_MS * stats.load / (low if kind == "speed" else 1)
        print(f"carries {low:.2f} ({kind}), at {step_ms:.1f} ms a step")
        for factor in (2, 10, 30):
            play(low / 2, 1)
            before_mb, steps = resident_mb(node.pid), listener.stats.steps
            times_s, events_ms, ages_ms = play(factor * low, 6)
            print(f"{factor}x: memory {before_mb:.0f} to {resident_mb(node.pid):.0f} MB;", end=" ")
            print(statuses.latest[f"hmnet_{task}: stream"].message)
            if (late := times_s > 2).sum() > 1:
                rate = 1000 * (late.sum() - 1) / np.ptp(events_ms[late])
                print(
                    f"    {rate:.1f} Hz of event time, at most {ages_ms.max():.0f} ms old,", end=" "
                )
                print(f"a step every {6000 / (listener.stats.steps - steps):.1f} ms")
            times_s, _, ages_ms = play(low / 2, 1.5)
            fresh = ages_ms < 20 + 3 * step_ms
            print(f"    fresh again after {times_s[fresh].min(initial=np.inf):.2f} s")
        print("resets", listener.stats.resets, "lost", listener.stats.lost_packets)


if __name__ == "__main__":
    isolate()
    with ros_running():
        main(*sys.argv[1:])
