"""Writes small AEDAT4 files, as the reading library cannot."""

import struct
from itertools import product

import flatbuffers
import numpy as np

EVENT = np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("on", "<i4")])


def finished(builder, identifier):
    builder.FinishSizePrefixed(builder.EndObject(), identifier)
    return bytes(builder.Output())


def header(width, height, index_position, cameras=("",)):
    streams = "".join(
        f'<node name="{i}"><attr key="typeIdentifier">{kind}</attr><node name="info">'
        f'<attr key="sizeX">{width}</attr><attr key="sizeY">{height}</attr>'
        + f'<attr key="source">{camera}</attr>' * bool(camera)
        + "</node></node>"
        for i, (camera, kind) in enumerate(product(cameras, ["EVTS", "FRME"]))
    )
    builder = flatbuffers.Builder()
    text = builder.CreateString(f'<dv><node name="outInfo">{streams}</node></dv>')
    builder.StartObject(3)
    builder.PrependInt64Slot(1, index_position, 0)
    builder.PrependUOffsetTRelativeSlot(2, text, 0)
    return b"#!AER-DAT4.0\r\n" + finished(builder, b"IOHE")


def event_packet(events):
    builder = flatbuffers.Builder()
    records = np.rec.fromarrays([events.t_ns // 1000, events.x, events.y, events.p], EVENT)
    builder.StartVector(EVENT.itemsize, len(events), 8)
    builder.head -= records.nbytes
    builder.Bytes[builder.head : builder.head + records.nbytes] = records.tobytes()
    vector = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    return finished(builder, b"EVTS")


def frame_packet(frame):
    """It is read out from 8 ms before its stamp to 8 ms after, and exposed for half of that."""
    builder = flatbuffers.Builder()
    pixels = builder.CreateByteVector(frame.pixels.tobytes())
    builder.StartObject(11)
    for slot, offset_us in enumerate([0, -8000, 8000, -4000, 4000]):
        builder.PrependInt64Slot(slot, frame.t_ns // 1000 + offset_us, 0)
    for slot, side in zip((7, 6), frame.pixels.shape, strict=True):
        builder.PrependInt16Slot(slot, side, 0)
    builder.PrependUOffsetTRelativeSlot(10, pixels, 0)
    return finished(builder, b"FRME")


def write_aedat4(path, pairs, closed=True, cameras=("",)):
    """From grey frames, each with the events before it, which the cameras send in turn.

    A killed recorder writes no index.
    """
    body = b"".join(
        struct.pack("<ii", stream, len(packet)) + packet
        for i, (frame, events) in enumerate(pairs)
        for stream, packet in enumerate(
            [event_packet(events), frame_packet(frame)], i % len(cameras) * 2
        )
    )
    size, builder = pairs[0][0].pixels.shape[::-1], flatbuffers.Builder()
    start = header(*size, -1, cameras)
    if closed:
        builder.StartObject(1)
        start = header(*size, len(start) + len(body), cameras)
        body += finished(builder, b"FTAB")
    path.write_bytes(start + body)
