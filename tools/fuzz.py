"""Feeds damaged messages and files to every parser, and what comes out to the compiled loops.

As a script it runs with bounds checks on: python tools/fuzz.py ROUNDS
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

if __name__ == "__main__":  # numba's cache would serve code without the checks
    scratch = tempfile.TemporaryDirectory()
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": scratch.name}
    sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in ("", "test"))

import cv2
import numpy as np
from support import EPOCH, evt3_words, packet, random_events, serialised

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.errors import HmnetError
from hmnet_ros.events import MS, Frame
from hmnet_ros.events import messages as wire
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.codecs import WORD_TYPES
from hmnet_ros.inference.factory import create_engine
from hmnet_ros.recordings import open_recording
from hmnet_ros.render.overlay import Overlay
from tools.faults import corrupted

SENSOR = 64, 48


def valid_message(rng, seq):
    """A message of a random type that covers the ``seq``-th 10 ms of a stream."""
    events, header = (
        random_events(10 * seq, 10 * seq + 10, 5, seed=seq),
        wire.Header(EPOCH, "camera"),
    )
    pixels, encoding = (
        rng.integers(256, size=(12, 16, 3), dtype=np.uint8),
        rng.choice([*WORD_TYPES]),
    )
    kind, taken = rng.integers(7), wire.Header(10 * seq * MS, "camera")
    if kind == 0:
        return wire.event_array(events, header, *SENSOR)
    if kind == 1:
        data = wire.event_array(events, header, *SENSOR).data
        ros1 = bytes(wire.typestore().cdr_to_ros1(data, wire.EVENT_ARRAY))
        return wire.Message(wire.EVENT_ARRAY, ros1, "ros1")
    if kind == 2:
        return wire.image_message(Frame(taken.stamp_ns, pixels), "camera")
    if kind == 3:
        data = cv2.imencode(rng.choice([".png", ".jpg"]), pixels)[1].ravel()
        return serialised(wire.COMPRESSED_IMAGE, taken, "", data)
    if kind == 4:
        return packet("evt3", evt3_words(events), seq)
    if kind == 5:  # any words, with coordinates that are mostly on the sensor
        words = rng.integers(1 << 16, size=200) & rng.choice([0xFFFF, 0xF83F])
        return packet(encoding, words, seq, 10 * seq * MS)
    return wire.event_packet(events, header, *SENSOR, seq)


def fuzz_messages(rounds, seed, tuned):
    """Count the outcomes. Any error other than an ``HmnetError`` is raised."""
    rng, camera, outcomes = np.random.default_rng(seed), CameraStream(), Counter()
    options = ModelOptions(device="cpu", tuned=tuned, hot_pixel_rate=500, noise_support=200.0)
    engines, overlay = (
        (create_engine(options, [], *SENSOR), create_engine(options, ["tracking"], *SENSOR)),
        Overlay(),
    )
    for seq in range(rounds):
        message = valid_message(rng, seq)
        if rng.random() < 0.5:
            message = message._replace(data=corrupted(message.data, rng))
        if seq % 20 == 0:
            engines[1].aim((-9, 10, 30, 60))
        try:
            items = camera.read(message)
        except HmnetError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        for item in items:
            overlay.observe(item)
            for engine in engines:
                for result in engine.feed(item)[-1:]:
                    overlay.draw(result, engine.spec, SENSOR)
                    outcomes[type(result).__name__] += 1
    return outcomes


def fuzz_files(rounds, seed, folder):
    rng, outcomes, e = np.random.default_rng(seed), Counter(), random_events(0, 20)
    geometry = b"% geometry 64x48\n% end\n"
    t_us, x, y, p = (column.astype(np.int64) for column in (e.t_ns // 1000, e.x, e.y, e.p))
    evt2 = np.column_stack([8 << 28 | t_us >> 6, p << 28 | (t_us & 63) << 22 | x << 11 | y])
    np.save(folder / "e.npy", np.column_stack([t_us, x, y, p]))
    np.savez(folder / "e.npz", t=t_us, x=x, y=y, p=p)
    files = {
        "3.raw": b"% evt 3.0\n" + geometry + np.array(evt3_words(e), "<u2").tobytes(),
        "2.raw": b"% evt 2.0\n" + geometry + evt2.astype("<u4").tobytes(),
        "e.dat": geometry + b"\0\x08" + (t_us | (x | y << 14 | p << 28) << 32).tobytes(),
        **{name: (folder / name).read_bytes() for name in ("e.npy", "e.npz")},
    }
    for name in rng.choice([*files], rounds):
        (folder / name).write_bytes(corrupted(files[name], rng))
        try:
            list(open_recording(folder / name, sensor=SENSOR))
            outcomes["read"] += 1
        except HmnetError:
            outcomes["refused"] += 1
    return outcomes


if __name__ == "__main__":
    print("messages", dict(fuzz_messages(int(sys.argv[1]), seed=1, tuned=True)))
    print("files", dict(fuzz_files(int(sys.argv[1]), 1, Path(scratch.name))))
