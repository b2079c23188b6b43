import cv2
import numpy as np
import pytest
from support import EPOCH, at_ms, random_events, rows, serialised

from hmnet_ros.errors import MessageError
from hmnet_ros.events.images import decode_image
from hmnet_ros.events.messages import (
    COMPRESSED_IMAGE,
    EVENT_ARRAY,
    IMAGE,
    Header,
    Message,
    as_cdr,
    event_array,
    read_event_message,
    typestore,
)

HEADER = Header(EPOCH, "camera")
RGB = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)


@pytest.mark.parametrize("count", [0, 1, 2, 50])
@pytest.mark.parametrize("frame_id", ["", "a", "ab", "abc", "abcd"])
def test_event_arrays_agree_with_a_general_serialiser(count, frame_id):
    events, header, types = (
        random_events(1500, 1510)[:count],
        Header(EPOCH, frame_id),
        typestore().types,
    )
    time, event = types["builtin_interfaces/msg/Time"], types["dvs_msgs/msg/Event"]
    objects = [event(x, y, time(*divmod(t, 10**9)), bool(p)) for t, x, y, p in rows(events)]
    cdr = serialised(EVENT_ARRAY, header, 48, 64, objects)
    ros1 = Message(EVENT_ARRAY, bytes(typestore().cdr_to_ros1(cdr.data, EVENT_ARRAY)), "ros1")

    assert event_array(events, header, 64, 48) == cdr == as_cdr(ros1)
    for message in (cdr, ros1, cdr._replace(data=cdr.data + b"\0\0\0")):
        read = read_event_message(message)
        assert (read.header, read.width, read.height, rows(read.content)) == (
            header,
            64,
            48,
            rows(events),
        )


def test_every_truncation_of_an_event_array_is_refused():
    whole = event_array(at_ms(1, 2, 3), HEADER, 64, 48)
    for length in range(len(whole.data)):
        with pytest.raises(MessageError):
            read_event_message(whole._replace(data=whole.data[:length]))


def image(encoding, pixels, padding=0, big_endian=0):
    lines = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    lines = np.pad(lines, ((0, 0), (0, padding)))
    return serialised(
        IMAGE, HEADER, *pixels.shape[:2], encoding, big_endian, lines.shape[1], lines.ravel()
    )


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "sent", "expected"),
    [
        ("mono8", RGB[..., 0], RGB[..., 0]),
        ("mono16", RGB[..., 0].astype("<u2") << 8, RGB[..., 0]),
        ("mono16", (RGB[..., 0].astype("<u2") << 8).astype(">u2"), RGB[..., 0]),
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("rgb16", RGB.astype("<u2") << 8, RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], RGB[..., 0]]), RGB),
    ],
)
def test_raw_images_become_8_bit_grey_or_rgb(encoding, sent, expected, padding):
    header, pixels = decode_image(image(encoding, sent, padding, int(sent.dtype.byteorder == ">")))
    assert header == HEADER
    assert np.array_equal(pixels, expected)


def test_compressed_images_become_rgb():
    data = cv2.imencode(".png", RGB[..., ::-1])[1].ravel()
    assert np.array_equal(decode_image(serialised(COMPRESSED_IMAGE, HEADER, "png", data))[1], RGB)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image("rgb8", RGB[..., 0]), "step of 8"),
        (image("32FC1", RGB), "32FC1"),
        (serialised(COMPRESSED_IMAGE, HEADER, "jpeg", RGB.ravel()), "damaged"),
        (Message(IMAGE, b"\0\1\0\0abc"), "not a whole"),
    ],
)
def test_bad_images_are_named(message, cause):
    with pytest.raises(MessageError, match=cause):
        decode_image(message)
