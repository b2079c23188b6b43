"""Following a target, with the bundled tracker."""

import json
from functools import cache
from itertools import count

import cv2
import numpy as np
import pytest
import torch
from support import card_items, moving_card, outside, random_events, run_all, split

from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.events import MS, SECOND, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.synchronizer import FrameEventSynchronizer
from hmnet_ros.geometry.boxes import iou
from hmnet_ros.inference import Follower, Perceiver, Tracker
from hmnet_ros.recordings import open_recording

SHOTS = moving_card(20)
ITEMS = card_items(SHOTS)


@cache
def tracker():
    return Tracker("track-nano", 160, 120, device="cpu")


def overlap(a, b):
    return float(iou(torch.tensor(a), torch.tensor(b)))


def follow(items, box=SHOTS[0][2], t_ns=None):
    follower = Follower(tracker())
    follower.aim(box, t_ns)
    return run_all(follower, items), follower.counters


def boxes(tracks):
    return [track.box.tolist() for track in tracks]


@pytest.mark.parametrize("car", [0, 1])
def test_it_holds_each_car_on_a_real_road(car):
    recording = open_recording(outside("recordings/davis346_road.aedat4"))
    labels = json.loads(outside("recordings/davis346_road.labels.json").read_bytes())["frames"]
    truth = {f["t_us"] * 1000: c["box"] for f in labels for c in f["cars"] if c["track"] == car + 1}
    follower = Follower(Tracker("track-nano", 346, 260))
    follower.aim(truth[min(truth)], min(truth))
    tracks = [track for track in run_all(follower, recording) if track.t_ns in truth]
    overlaps = [overlap(track.box, truth[track.t_ns]) for track in tracks[1:]]
    print(f"mean IoU {np.mean(overlaps):.3f}, least {min(overlaps):.3f} of {len(overlaps)}")
    assert [track.state for track in tracks] == ["tracking"] * len(truth)
    assert np.mean(overlaps) >= 0.6


def test_the_plain_path_and_larger_colour_frames_agree_with_the_tuned_one():
    plain = Tracker("track-nano", 160, 120, device="cpu", tuned=False)
    plain.start(*SHOTS[0])
    for (frame, events, box), tuned in zip(SHOTS[1:], follow(ITEMS)[0][1:], strict=True):
        large = cv2.cvtColor(frame.pixels.repeat(2, 0).repeat(2, 1), cv2.COLOR_GRAY2RGB)
        track = plain.update(Frame(frame.t_ns, large), events)
        assert np.allclose(track.box, tuned.box, atol=0.05)
        assert overlap(track.box, box) > 0.4


@pytest.mark.parametrize("how", ["vanishes", "leaves"])
def test_a_target_that_has_gone_is_lost_and_stays_so(how):
    shots = moving_card(90, shown=10 if how == "vanishes" else 90)
    states = [track.state for track in follow(card_items(shots))[0]]
    gone = 10 if how == "vanishes" else next(i for i, shot in enumerate(shots) if shot[2][0] >= 160)
    assert states[:10] == ["tracking"] * 10
    assert set(states[gone + 1 :]) == {"lost"}


def test_results_do_not_depend_on_packets_or_on_frames_coming_late():
    events = Events.join([shot[1] for shot in SHOTS])
    late = [*split(events, 60), *(shot[0] for shot in SHOTS)]
    late.sort(key=lambda i: i.t_ns + 15e6 if isinstance(i, Frame) else i.t_ns.max(initial=0))
    assert boxes(follow(late)[0]) == boxes(follow(ITEMS)[0])


def test_a_box_from_an_earlier_instant_starts_on_its_own_frame():
    expected = follow(ITEMS, SHOTS[5][2], SHOTS[5][0].t_ns)[0]
    assert [track.state for track in expected[4:6]] == ["waiting", "tracking"]
    follower = Follower(tracker())
    tracks = [track for item in ITEMS[:20] for track in follower.feed(item)]
    follower.aim(SHOTS[5][2], SHOTS[5][0].t_ns + 10**6)
    assert boxes(run_all(follower, ITEMS[20:])) == boxes(expected[len(tracks) :])


def test_a_loop_starts_the_target_again_and_any_other_jump_loses_it():
    tracks, counters = follow(ITEMS + ITEMS)
    assert (counters.resets, boxes(tracks[:19])) == (1, boxes(tracks[20:39]))
    later = card_items(moving_card(20, start_ns=9 * SECOND)[5:])
    assert {track.state for track in follow(ITEMS + later)[0][20:]} == {"lost"}


def test_a_stray_or_repeated_frame_changes_nothing():
    stray = Frame(99 * SECOND, SHOTS[0][0].pixels)
    tracks, counters = follow([*ITEMS[:8], stray, *ITEMS[8:12], ITEMS[11], *ITEMS[12:]])
    assert (boxes(tracks), counters.faults()) == (boxes(follow(ITEMS)[0]), {"late_frames": 2})


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((200, 10, 220, 30), "outside the 160x120"),
        ((50, 50, 20, 20), "not its size"),
        ((0, 0, np.nan, 9), "is empty"),
        ((0, 0, 1e9, 9), "far larger"),
        ("1,2,3", "four numbers"),
    ],
)
def test_a_bad_box_is_refused_and_the_target_stays(box, cause):
    tracker().start(*SHOTS[0])
    with pytest.raises(SettingError, match=cause):
        tracker().start(*SHOTS[0][:2], box)
    assert overlap(tracker().update(*SHOTS[1][:2]).box, SHOTS[1][2]) > 0.5


def test_misuse_is_named():
    tracker().reset()
    with pytest.raises(SettingError, match="start"):
        tracker().update(*SHOTS[0][:2])
    with pytest.raises(ModelError, match="not for tracking"):
        Tracker("det-nano", 64, 48)
    with pytest.raises(ModelError, match="is a tracker"):
        Perceiver("track-nano", 64, 48)


def test_a_non_finite_output_loses_the_target_for_that_frame_and_is_counted():
    plain, calls = Tracker("track-nano", 160, 120, device="cpu", tuned=False), count()
    model = plain.network.model
    model.register_forward_hook(lambda *x: x[-1] * torch.nan if next(calls) == 4 else None)
    follower = Follower(plain)
    follower.aim(SHOTS[0][2])
    tracks = run_all(follower, ITEMS)
    assert [track.state for track in tracks] == ["tracking"] * 5 + ["lost"] + ["tracking"] * 14
    assert np.isfinite([track.box for track in tracks]).all()
    assert follower.counters.non_finite_outputs == 1


def test_a_reset_forgets_a_target_that_has_not_been_started():
    follower = Follower(tracker())
    follower.aim(SHOTS[0][2])
    follower.reset()
    assert {track.state for track in run_all(follower, ITEMS[:8])} == {"waiting"}


def test_a_detections_id_and_class_stay_with_it_through_a_loop_and_not_past_the_next_target():
    follower = Follower(tracker())
    follower.aim(SHOTS[0][2], detection_id="2", class_name="car")
    tracks = run_all(follower, ITEMS[:8] * 2)
    assert {(track.detection_id, track.class_name) for track in tracks} == {("2", "car")}
    follower.aim(SHOTS[3][2])
    assert {(t.detection_id, t.class_name) for t in run_all(follower, ITEMS[8:12])} == {("", "")}


@pytest.mark.parametrize(("place", "stray_ns"), [(-1, 10**12), (0, -(10**12))])
def test_a_stray_at_either_end_of_a_packet_costs_a_frame_no_other_event(place, stray_ns):
    synchronizer, packets = (
        FrameEventSynchronizer(Counters()),
        [random_events(t, t + 10) for t in range(0, 90, 10)],
    )
    packets[5].t_ns[place] = stray_ns
    for item in (Frame(t * MS, np.zeros((48, 64), np.uint8)) for t in (40, 80)):
        synchronizer.add(item)
    pairs = []
    for packet in packets:
        synchronizer.add(packet)
        pairs += iter(synchronizer.pop, None)
    assert len(pairs[1].events) == 4 * 200 - 1
