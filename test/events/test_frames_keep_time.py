"""When events cease, frames on their clock close the windows."""

import numpy as np
import pytest
from support import EPOCH, at_ms, frames_of, random_events

from hmnet_ros.events import MS, Frame
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.messages import Header, event_packet, image_message
from hmnet_ros.events.windows import Windower
from hmnet_ros.inference import Perceiver

GREY = np.zeros((48, 64), np.uint8)


def packets(start_ms, end_ms, delay_ms=0):
    """Each with its time of arrival."""
    times = range(start_ms, end_ms, 10)
    return [(ms + 10 + delay_ms, random_events(ms, ms + 10, 2)) for ms in times]


def frames(start_ms, end_ms):
    return [(ms, Frame(ms * MS, GREY)) for ms in range(start_ms, end_ms, 40)]


def arriving(*streams):
    return [item for _, item in sorted((x for s in streams for x in s), key=lambda x: x[0])]


def cut(items):
    windower, windows = Windower(), []
    for item in items:
        windower.note_frame(item.t_ns) if isinstance(item, Frame) else windower.push(item)
        windows += iter(windower.pop, None)
    return windower, windows


def starts_ms(windows):
    return [window.start_ns // MS for window in windows]


def test_results_go_on_to_the_last_frame():
    perceiver = Perceiver("det-nano", 64, 48, tuned=False, output_rate=20)
    items = arriving(packets(0, 100), frames(0, 801))
    times = [result.t_ns // MS for item in items for result in perceiver.feed(item)]
    assert times == list(range(110, 700, 50))
    assert [result.t_ns // MS for result in perceiver.flush()] == [710, 760]
    assert perceiver.counters.faults() == {}


@pytest.mark.parametrize("silence_ms", [300, 520, 3000])
@pytest.mark.parametrize("delay_ms", [0, 40, 300])
def test_events_that_return_reset_nothing_and_are_all_kept(silence_ms, delay_ms):
    end_ms = 1200 + silence_ms
    events = packets(0, 1000, delay_ms) + packets(1000 + silence_ms, end_ms, delay_ms)
    windower, windows = cut(arriving(events, frames(0, end_ms)))
    windows += windower.flush()
    assert starts_ms(windows) == list(range(0, end_ms, 5))
    assert (sum(len(w.events) for w in windows), windower.counters.faults()) == (2400, {})


@pytest.mark.parametrize(("stall_ms", "loses"), [(400, False), (1000, True)])
def test_events_that_are_held_up_never_turn_time_back(stall_ms, loses):
    events = [(max(ms, 200 + stall_ms) if ms > 200 else ms, e) for ms, e in packets(0, 1500)]
    windower, windows = cut(arriving(events, frames(0, 1500)))
    windows += windower.flush()
    assert starts_ms(windows) == list(range(0, 1500, 5))
    assert (windower.counters.resets, windower.counters.dropped_events > 0) == (0, loses)
    assert sum(len(w.events) for w in windows) + windower.counters.dropped_events == 3000


def test_a_few_events_in_a_silence_hold_nothing_up():
    lone = [(ms, at_ms(ms)) for ms in (400, 900, 1400)]
    windower, windows = cut(arriving(packets(0, 100), lone, frames(0, 2500)))
    assert starts_ms(windows) == list(range(0, 2380, 5))
    assert (sum(len(w.events) for w in windows), windower.counters.faults()) == (203, {})


@pytest.mark.parametrize("stray_ms", [1400, 9000, -9000])
def test_one_wrong_frame_stamp_moves_nothing(stray_ms):
    stream = arriving(packets(0, 100), frames(0, 1001), [(1001, Frame(stray_ms * MS, GREY))])
    assert cut(stream)[1][-1].end_ns <= 1000 * MS


def test_frames_that_jump_while_events_have_ceased_start_afresh():
    windower, windows = cut(arriving(packets(0, 100), frames(0, 1000), frames(5000, 6001)))
    assert starts_ms(windows) == [*range(0, 860, 5), *range(5000, 5900, 5)]
    assert [w.start_ns for w in windows if w.after_jump] == [5000 * MS]
    assert windower.counters.faults() == {"resets": 1}


def test_a_loop_that_ends_without_events_resets_once():
    once = arriving(packets(0, 300), frames(0, 1201))
    windower, windows = cut(once * 2)
    assert starts_ms(windows) == list(range(0, 1100, 5)) * 2
    assert windower.counters.faults() == {"resets": 1}


@pytest.mark.parametrize(("frame_id", "offset_ns"), [("camera", 0), ("rgb", EPOCH)])
def test_frame_messages_keep_their_stamps_when_events_cease(frame_id, offset_ns):
    camera, times = CameraStream(), range(0, 2000 * MS, 40 * MS)
    messages = [event_packet(at_ms(0), Header(EPOCH, "camera"), 64, 48, 0)]
    messages += [image_message(Frame(t_ns + offset_ns, GREY), frame_id) for t_ns in times]
    items = [item for message in messages for item in camera.read(message)]
    assert [frame.t_ns for frame in frames_of(items)] == list(times)
    assert camera.counters.faults() == {}
