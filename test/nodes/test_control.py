"""Steering a running node: parameters, resets, the lifecycle, QoS and namespaces."""

import os
import signal
from contextlib import closing

import numpy as np
import pytest

pytest.importorskip("rclpy")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nodes.harness import (
    NO_FRAMES,
    QUEUE,
    SMALL,
    Driver,
    Statuses,
    call,
    collect,
    running_node,
    set_parameter,
)
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray, LabelInfo

from hmnet_ros.nodes.core.process import large_message_environment
from hmnet_ros.nodes.core.replay import Listener, node_arguments, started

pytestmark = pytest.mark.usefixtures("ros")


def test_thresholds_and_rates_change_while_running_and_a_reset_starts_afresh():
    with running_node("detection", **SMALL) as listener:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        label_infos = collect(listener, LabelInfo, "/hmnet_detection/label_info", latched)
        boxes = collect(listener, Detection2DArray, "/hmnet_detection/detections")
        Driver(listener)

        def ids(count=25):
            boxes.clear()
            listener.wait(lambda: len(boxes) >= count, 120)
            return {int(each.id) for each in boxes[-1].detections}

        assert ids() == set()
        assert set_parameter(listener, "publish_rate", 50).successful
        assert set_parameter(listener, "score_threshold", 1e-7).successful
        listener.wait(lambda: boxes[-1].detections, 60)
        before, stats = ids(), listener.stats
        ids(50)
        steps, outputs = listener.stats.steps - stats.steps, listener.stats.outputs - stats.outputs
        assert steps == pytest.approx(4 * outputs, abs=8)
        assert label_infos[-1].threshold == np.float32(1e-7)

        for name, value in (("publish_rate", 999), ("publish_rate", "fast"), ("model", "gen1-b1")):
            assert not set_parameter(listener, name, value).successful
        assert set_parameter(listener, "noise_support", 1).successful
        assert call(listener, Trigger, "reset").success
        listener.wait(lambda: listener.stats.resets == 1 and listener.stats.filtered_events, 60)
        assert min(ids()) > max(before)


def test_every_transition_works_an_invalid_one_is_refused_and_ctrl_c_may_come_twice():
    arguments = node_arguments(QUEUE | SMALL | {"autostart": False})
    with (
        closing(Listener("detection")) as listener,
        started("hmnet_ros.nodes.detection", *arguments) as node,
    ):
        boxes = collect(listener, Detection2DArray, "/hmnet_detection/detections")
        driver = Driver(listener)
        for name, allowed, state in [
            ("ACTIVATE", False, "unconfigured"),
            ("CONFIGURE", True, "inactive"),
            ("ACTIVATE", True, "active"),
            ("CLEANUP", False, "active"),
            ("DEACTIVATE", True, "inactive"),
            ("ACTIVATE", True, "active"),
            ("DEACTIVATE", True, "inactive"),
            ("CLEANUP", True, "unconfigured"),
            ("CONFIGURE", True, "inactive"),
            ("ACTIVATE", True, "active"),
            ("ACTIVE_SHUTDOWN", True, "finalized"),
            ("CONFIGURE", False, "finalized"),
        ]:
            transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
            assert (
                call(listener, ChangeState, "change_state", transition=transition).success
                == allowed
            )
            assert call(listener, GetState, "get_state").current_state.label == state
            active = state == "active"
            assert call(listener, Trigger, "reset").success == active
            listener.wait(lambda n=active: listener.node.count_subscribers("/events") == n, 30)
            if active:
                boxes.clear()
                listener.wait(lambda: boxes, 60)
            else:
                # What was on its way arrives during the first ten packets.
                for _ in range(2):
                    boxes.clear()
                    listener.wait(lambda until=driver.seq + 10: driver.seq >= until, 60)
                assert boxes == []
        node.send_signal(signal.SIGINT)
    assert node.returncode == 0


def test_two_cameras_run_side_by_side_with_their_own_qos_and_share_the_cores():
    overrides = {
        "qos_overrides./rear/events.subscription.reliability": "reliable",
        "qos_overrides./rear/hmnet_detection/stats.publisher.durability": "transient_local",
    }
    with (
        running_node("detection", "/front", **NO_FRAMES) as front,
        running_node("detection", "/rear", **SMALL, **overrides) as rear,
    ):
        statuses, graph = Statuses(front), front.node
        Driver(front, "/front/events")
        statuses.expect("set events_topic to one of /front/events", "rear/hmnet_detection: stream")
        values = statuses.expect("running", "front/hmnet_detection: stream").values
        threads = int({pair.key: pair.value for pair in values}["threads"])
        assert threads <= max(1, len(os.sched_getaffinity(0)) // 2)
        assert rear.finish().stats.events == 0

        (ours,), (theirs,) = (
            graph.get_subscriptions_info_by_topic(f"/{n}/events") for n in ("front", "rear")
        )
        assert ours.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
        assert theirs.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        (stats,) = graph.get_publishers_info_by_topic("/rear/hmnet_detection/stats")
        assert stats.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
        Driver(rear, "/rear/events")
        rear.wait(lambda: rear.stats.outputs, 60)


def test_the_large_message_profile_gives_way_to_the_users_own(monkeypatch, tmp_path):
    assert large_message_environment() == {}
    for name in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"):
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    assert large_message_environment()[name].endswith("large_messages.xml")
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert large_message_environment() == {}
