from dataclasses import replace

import numpy as np
import pytest
from support import EPOCH, at_ms, events_of, evt3_words, frames_of, packet, random_events, rows

from hmnet_ros.errors import MessageError
from hmnet_ros.events import MS, SECOND, Frame
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.clock import HostClock
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.messages import Header, event_array, event_packet, image_message
from hmnet_ros.events.windows import Windower

GREY = np.zeros((48, 64), np.uint8)


def read(messages):
    camera = CameraStream()
    return [item for message in messages for item in camera.read(message)], camera


def evt3(start_ms, count):
    """Packets of 10 ms from a camera whose clock starts at zero."""
    parts = [
        random_events(start_ms + 10 * i, start_ms + 10 * i + 10, 2, seed=i) for i in range(count)
    ]
    return parts, [
        packet("evt3", evt3_words(e), i, stamp=EPOCH + int(e.t_ns[0])) for i, e in enumerate(parts)
    ]


def test_lost_evt3_packets_are_counted_and_cause_no_false_wrap():
    parts, messages = evt3(16_700, 21)
    items, camera = read(messages[::2])
    assert rows(events_of(items)) == rows(events_of(parts[::2]))
    assert camera.counters.faults() == {"lost_packets": 10}


@pytest.mark.parametrize(
    ("numbers", "lost"), [((0, 1, 2**60, 3, 4), 0), ((0, 1, 502, 503, 504), 500)]
)
def test_a_damaged_number_is_neither_a_loss_nor_a_restart(numbers, lost):
    parts, _ = evt3(5000, 5)
    items, camera = read(
        packet("evt3", evt3_words(e), n) for e, n in zip(parts, numbers, strict=True)
    )
    assert rows(events_of(items)) == rows(events_of(parts))
    assert camera.counters.lost_packets == lost


def test_a_looping_evt3_bag_resets_once_a_loop_and_keeps_its_stamps():
    _, messages = evt3(5000, 20)
    items, camera = read(messages * 3)
    windower = Windower()
    windower.push(events_of(items))
    assert sum(window.after_jump for window in windower.flush()) == 2
    assert items[-1].t_ns[0] + camera.clock.offset_ns == EPOCH + 5190 * MS


def test_a_repeated_message_of_either_type_is_dropped():
    header = Header(EPOCH, "camera")
    for message in (
        event_packet(at_ms(1), header, 64, 48, 3),
        event_array(at_ms(1), header, 64, 48),
    ):
        items, camera = read([message, message])
        assert (len(items), camera.counters.faults()) == (1, {"repeated_packets": 1})


def test_events_off_the_sensor_are_dropped_and_a_size_of_zero_is_named():
    items, camera = read([packet("libcaer_cmp", [0x2040, 0x3001, 0x2001, 0x3030, 0x3002])])
    assert rows(events_of(items)) == [[0, 1, 2, 0]]
    with pytest.raises(MessageError, match="0x0"):
        camera.read(packet("mono", [], size=(0, 0)))
    assert camera.counters.faults() == {"outside_events": 2, "bad_messages": 1}


@pytest.mark.parametrize("stamp_ns", [EPOCH + 20 * MS, 1_700_000_000])
def test_event_array_stamps_do_not_move_an_epoch_clock(stamp_ns):
    events = replace(at_ms(0, 30), t_ns=at_ms(0, 30).t_ns + EPOCH)
    assert read([event_array(events, Header(stamp_ns, ""), 64, 48)])[1].clock.offset_ns == 0


def test_another_cameras_frames_are_mapped_onto_the_event_clock():
    _, messages = evt3(5000, 3)
    frame = image_message(Frame(EPOCH + 5012 * MS, np.zeros((9, 9, 3), np.uint8)), "rgb")
    assert [f.t_ns for f in frames_of(read([frame, *messages])[0])] == [5012 * MS]


def test_frames_stamped_at_double_speed_are_placed_by_arrival():
    messages = []
    for ms in range(2000, 2100, 10):
        messages.append(event_packet(at_ms(ms), Header(ms * MS, "camera"), 64, 48, ms // 10))
        messages.append(image_message(Frame(2 * ms * MS, GREY), "camera"))
    items, camera = read(messages)
    assert [f.t_ns for f in frames_of(items)][2:] == [ms * MS for ms in range(2020, 2100, 10)]
    assert camera.counters.faults() == {"unclocked_frames": 8}


@pytest.mark.parametrize("drift", [50e-6, -50e-6])
def test_an_hour_of_drift_leaves_stamps_rising_and_within_2_ms(drift):
    t_ns = np.arange(0, 3600 * SECOND, 40 * MS)
    true_ns = EPOCH + t_ns + (t_ns * drift).astype(np.int64)
    delays = (0.3 * MS + np.random.default_rng(0).exponential(2 * MS, len(t_ns))).astype(np.int64)
    clock, stamps = HostClock(), []
    for event, host in zip(t_ns.tolist(), (true_ns + delays).tolist(), strict=True):
        clock.observe(event, host)
        stamps.append(event + clock.offset_ns)
    assert (np.diff(stamps) > 0).all()
    assert np.abs(stamps - true_ns)[25:].max() < 2 * MS


def test_the_offset_follows_a_reset_of_the_camera_clock_but_not_one_wild_stamp():
    clock = HostClock()
    for ms in range(0, 2000, 10):
        clock.observe(ms * MS, EPOCH + ms * MS - (ms == 1990) * 9 * SECOND)
    assert clock.offset_ns == EPOCH
    for ms in range(0, 50, 10):
        clock.observe(ms * MS, EPOCH + (2000 + ms) * MS)
    assert clock.offset_ns == EPOCH + 2 * SECOND


def stamps_through(delays_ms):
    """For packets of 10 ms that reach the driver so late: the error of each stamp, and the lead."""
    clock, errors, leads = HostClock(counters := Counters()), [], []
    for i, delay_ms in enumerate(delays_ms):
        t_ns, host_ns = i * 10 * MS, EPOCH + (i * 10 + delay_ms) * MS
        clock.observe(t_ns, host_ns)
        stamp_ns = clock.stamp(t_ns)
        errors.append((stamp_ns - EPOCH - t_ns) / MS)
        leads.append((stamp_ns - host_ns) / MS)
    return np.array(errors), max(leads), counters.faults()


@pytest.mark.parametrize("stall_ms", [200, 400, 5000])
def test_a_driver_that_stalls_and_flushes_moves_no_stamp_and_is_counted(stall_ms):
    errors_ms, _, faults = stamps_through([0] * 100 + [*range(stall_ms, 0, -10)] + [0] * 100)
    assert np.abs(errors_ms).max() < 0.1
    assert faults == {"delayed_packets": stall_ms // 10 - 10}


@pytest.mark.parametrize("delays_ms", [range(400, 0, -10), [0] * 9 + [*range(3000, 0, -3)]])
def test_stamps_rise_and_never_lead_the_host_however_a_backlog_drains(delays_ms):
    errors_ms, lead_ms, _ = stamps_through([*delays_ms] + [0] * 1000)
    assert (np.diff(errors_ms) > -10).all()
    assert abs(errors_ms[-1]) < 0.1
    assert lead_ms < 0.1


@pytest.mark.parametrize("step_ms", [-3000, 3000])
def test_stamps_follow_a_step_of_the_hosts_clock_which_is_counted(step_ms):
    errors_ms, _, faults = stamps_through([0] * 10 + [step_ms] * 110)
    assert (errors_ms[-1], faults["clock_jumps"]) == (step_ms, 1)


def test_the_middlewares_losses_count_once_and_also_where_messages_have_no_numbers():
    camera, header = CameraStream(), Header(EPOCH, "camera")
    camera.read(event_packet(at_ms(0), header, 64, 48, 14), lost_before=14)
    camera.read(event_packet(at_ms(1), header, 64, 48, 18), lost_before=3)
    camera.read(event_array(at_ms(2), header, 64, 48), lost_before=5)
    camera.read(image_message(Frame(2 * MS, GREY), "camera"), lost_before=2)
    assert camera.counters.faults() == {"lost_packets": 22, "lost_frames": 2}
