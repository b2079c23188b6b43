"""Data and helpers that several tests share."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from golden.seeded_weights import seeded_weights

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.events.messages import EVENT_PACKET, Header, Message, typestore
from hmnet_ros.simulation.sensor import EventSimulator, SensorParams, sorted_by_time

ROOT = Path(__file__).parent.parent
EPOCH = 1_700_000_000_000 * MS


def outside(name):
    """A file of the data that is not in the repository. Skips the test without it."""
    path = Path(os.environ.get("HMNET_TEST_DATA", ROOT.parent / "shared")) / name
    if not path.exists():
        pytest.skip(f"{name} is not under HMNET_TEST_DATA")
    return path


def golden(name):
    shipped = ROOT / "test/golden" / name
    return shipped if shipped.exists() else outside(f"golden/{name}")


def stand_in(name, seed=0, input_size=None):
    """A state dictionary with the keys of a published checkpoint."""
    weights = seeded_weights(golden(f"{name}.keys.json"), seed, input_size)
    return {key: torch.from_numpy(value) for key, value in weights.items()}


def random_events(start_ms, end_ms, per_ms=20, size=(64, 48), seed=0):
    """Events on whole microseconds, the first at exactly ``start_ms``."""
    rng, count = np.random.default_rng(seed), int((end_ms - start_ms) * per_ms)
    t_us = np.sort(rng.integers(start_ms * 1000, end_ms * 1000, count))
    t_us[0] = start_ms * 1000
    return Events(t_us * 1000, *(rng.integers(n, size=count) for n in (*size, 2)))


def at_ms(*times):
    return Events(np.round(np.array(times) * MS).astype(np.int64), *np.ones((3, len(times)), int))


def split(events, pieces, seed=0):
    cuts = np.sort(np.random.default_rng(seed).integers(len(events) + 1, size=pieces - 1))
    return [events[a:b] for a, b in zip([0, *cuts], [*cuts, len(events)], strict=True)]


def rows(events):
    return np.column_stack([events.t_ns, events.x, events.y, events.p]).tolist()


def events_of(items):
    return Events.join([item for item in items if isinstance(item, Events)])


def frames_of(items):
    return [item for item in items if isinstance(item, Frame)]


def same_items(a, b):
    """Whether two streams hold the same events and frames, however they are split."""

    def contents(items):
        events, frames = vars(events_of(items)).values(), frames_of(items)
        return [column.tobytes() for column in events], [
            (f.t_ns, f.pixels.tobytes()) for f in frames
        ]

    return contents(list(a)) == contents(list(b))


def run_all(perceiver, items):
    return [result for item in items for result in perceiver.feed(item)] + perceiver.flush()


def same_results(a, b, tolerance=0.0):
    return len(a) == len(b) and all(
        x.class_ids.tolist() == y.class_ids.tolist()
        and np.allclose(x.boxes, y.boxes, rtol=0, atol=tolerance)
        and np.allclose(x.scores, y.scores, rtol=0, atol=tolerance)
        for x, y in zip(a, b, strict=True)
    )


def serialised(type_name, header, *fields):
    types = typestore().types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(header.stamp_ns, 10**9))
    value = types[type_name](types["std_msgs/msg/Header"](stamp, header.frame_id), *fields)
    return Message(type_name, bytes(typestore().serialize_cdr(value, type_name)))


def packet(encoding, words, seq=0, base=0, stamp=EPOCH, size=(64, 48), dtype="<u2"):
    payload = np.array(words, dtype).view(np.uint8)
    fields = size[1], size[0], seq, base, encoding, False, payload
    return serialised(EVENT_PACKET, Header(stamp, "camera"), *fields)


def evt3_words(events):
    words = []
    for t_ns, x, y, p in rows(events):
        t = t_ns // 1000
        words += [0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x2000 | p << 11 | x]
    return words


def moving_card(count, shown=10**6, start_ns=0):
    """Frames of 160x120 at 25 Hz, each with its events and the box of a card that crosses them."""
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.uniform(0.1, 0.3, (9, 12)).astype(np.float32), (400, 120))
    card = cv2.resize(rng.uniform(0.5, 1, (3, 4)).astype(np.float32), (32, 20), interpolation=0)
    simulator, shots = EventSimulator(ground[:, :160].copy(), SensorParams(), rng), []
    for i in range(count):
        x, t_ns, scene = 20 + 2 * i, (i + 1) * 40 * MS, ground.copy()
        if i < shown:
            scene[50:70, x : x + 32] = card
        e = simulator.advance(scene[:, :160].copy(), t_ns)
        frame = Frame(start_ns + t_ns, (255 * scene[:, :160] ** 0.7).astype(np.uint8))
        events = Events(e.t_ns + start_ns, e.x, e.y, e.p)
        hot = at_ms(0, 39)  # a hot pixel, so that every frame is closed
        hot = Events(hot.t_ns + frame.t_ns - 40 * MS, hot.x, hot.y, hot.p)
        shots.append(
            (frame, sorted_by_time(Events.join([events, hot])), np.array([x, 50.0, x + 32, 70]))
        )
    return shots


def card_items(shots):
    return [item for frame, events, _ in shots for item in (events, frame)]
