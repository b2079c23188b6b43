"""Serialised ROS messages of events and images, read and written without ROS."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from hmnet_ros.errors import MessageError, reraise
from hmnet_ros.events.codecs import encode_mono
from hmnet_ros.events.data import SECOND, Events, Frame

EVENT_PACKET = "event_camera_msgs/msg/EventPacket"
EVENT_ARRAY = "dvs_msgs/msg/EventArray"
IMAGE = "sensor_msgs/msg/Image"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"

EVENT_LAYOUTS = {
    EVENT_PACKET: EVENT_PACKET,
    "event_array_msgs/msg/EventArray": EVENT_PACKET,
    EVENT_ARRAY: EVENT_ARRAY,
    "prophesee_event_msgs/msg/EventArray": EVENT_ARRAY,
    "dv_ros_msgs/msg/EventArray": EVENT_ARRAY,
    "dv_ros2_msgs/msg/EventArray": EVENT_ARRAY,
}
"""Each event message type, and the type whose layout it has."""
IMAGE_TYPES = (IMAGE, COMPRESSED_IMAGE)
MAX_MESSAGE_BYTES = 64 << 20

_PARSE_ERRORS = SerdeError, struct.error, ValueError, IndexError, AssertionError
_LITTLE_ENDIAN = b"\0\1"
_GEOMETRY = "std_msgs/Header header\nuint32 height\nuint32 width\n"
_DEFINITIONS = {
    EVENT_PACKET: _GEOMETRY
    + "uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity",
    EVENT_ARRAY: _GEOMETRY + "dvs_msgs/Event[] events",
}
_ROS1_EVENT = np.dtype(
    [("x", "<u2"), ("y", "<u2"), ("sec", "<u4"), ("nanosec", "<u4"), ("p", "u1")]
)
_CDR_EVENT = np.dtype(
    {
        "names": ["x", "y", "sec", "nanosec", "p"],
        "formats": ["<u2", "<u2", "<i4", "<u4", "u1"],
        "offsets": [0, 2, 6, 10, 14],
        "itemsize": 16,
    }
)
"""CDR aligns fields, not records, so the first event lacks the two bytes of padding after y."""


class Message(NamedTuple):
    """A serialised ROS message. For events, ``type`` is one of the values of ``EVENT_LAYOUTS``."""

    type: str
    data: bytes
    serialisation: Literal["cdr", "ros1"] = "cdr"


class Header(NamedTuple):
    stamp_ns: int
    frame_id: str


class EventMessage(NamedTuple):
    """Either type of event message. An EventPacket's events are still in its payload."""

    header: Header
    width: int
    height: int
    content: Events | NDArray[np.uint8]
    encoding: str = "EventArray"
    seq: int | None = None
    time_base_ns: int = 0


@cache
def typestore(serialisation: str = "cdr") -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY if serialisation == "cdr" else Stores.ROS1_NOETIC)
    for name, definition in _DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store


def _truncated(message: Message) -> str:
    return f"{len(message.data)} bytes are not a whole {message.type}"


def _reraise_as_truncated(message: Message) -> AbstractContextManager[None]:
    return reraise(MessageError, _truncated(message), *_PARSE_ERRORS, cause=False)


def deserialise(message: Message) -> Any:
    store = typestore(message.serialisation)
    read = store.deserialize_cdr if message.serialisation == "cdr" else store.deserialize_ros1
    with _reraise_as_truncated(message):
        return read(message.data, message.type)


def header_of(fields: Any) -> Header:
    stamp = fields.header.stamp
    return Header(stamp.sec * SECOND + stamp.nanosec, fields.header.frame_id)


def read_camera_info(message: Message) -> Any:
    """A ``CameraInfo`` with ROS 2's field names, which ROS 1 has in capitals."""
    return deserialise(as_cdr(message))


def read_event_message(message: Message) -> EventMessage:
    """Raises :class:`MessageError` if the message is cut short."""
    data, cdr = message.data, message.serialisation == "cdr"
    try:
        if message.type == EVENT_ARRAY:
            return _read_event_array(data, cdr)
        if cdr and data.startswith(_LITTLE_ENDIAN):
            return _read_event_packet(data)
    except _PARSE_ERRORS as error:
        raise MessageError(_truncated(message)) from error
    m = deserialise(message)
    return EventMessage(header_of(m), m.width, m.height, m.events, m.encoding, m.seq, m.time_base)


def _read_geometry(data: bytes, cdr: bool) -> tuple[Header, int, int, int]:
    """The header, width and height with which both types start, and the offset after them."""
    sec, nanosec, length = struct.unpack_from("<iII", data, 4)  # after CDR's or ROS 1's first word
    header = Header(sec * SECOND + nanosec, data[16 : 16 + length].rstrip(b"\0").decode())
    at = 16 + length + (-length % 4 if cdr else 0)
    height, width = struct.unpack_from("<II", data, at)
    return header, width, height, at + 8


def _read_event_packet(data: bytes) -> EventMessage:
    """A camera sends up to thousands a second, for which the general reader is too slow."""
    header, width, height, at = _read_geometry(data, cdr=True)
    at += (4 - at) % 8  # CDR aligns from the end of its first word
    seq, time_base_ns, length = struct.unpack_from("<QQI", data, at)
    encoding = data[at + 20 : at + 20 + length].rstrip(b"\0").decode()
    at += 20 + length + 1  # past is_bigendian
    at += -at % 4
    payload = np.frombuffer(data, np.uint8, struct.unpack_from("<I", data, at)[0], at + 4)
    return EventMessage(header, width, height, payload, encoding, seq, time_base_ns)


def _read_event_array(data: bytes, cdr: bool) -> EventMessage:
    """Read the events as one array, as making an object for each is slower than real time."""
    if cdr and not data.startswith(_LITTLE_ENDIAN):
        raise MessageError("an EventArray must be in little-endian CDR")
    header, width, height, at = _read_geometry(data, cdr)
    (count,), start = struct.unpack_from("<I", data, at), at + 4
    if not cdr:
        records = np.frombuffer(data, _ROS1_EVENT, count, start)
    elif count:
        first = data[start : start + 4] + b"\0\0"  # its x and y follow no padding
        records = np.frombuffer(
            b"".join([first, memoryview(data)[start + 4 :], b"\0"]), _CDR_EVENT, count
        )
    else:
        records = np.empty(0, _CDR_EVENT)
    t_ns = records["sec"].astype(np.int64)
    t_ns *= SECOND
    t_ns += records["nanosec"]
    x, y, p = records["x"].copy(), records["y"].copy(), np.minimum(records["p"], 1)
    return EventMessage(header, width, height, Events.unchecked(t_ns, x, y, p))


def _serialise(type_name: str, header: Header, *fields: object) -> Message:
    types: Any = typestore().types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(header.stamp_ns, SECOND))
    value = types[type_name](types["std_msgs/msg/Header"](stamp, header.frame_id), *fields)
    return Message(type_name, bytes(typestore().serialize_cdr(value, type_name)))


def event_packet(events: Events, header: Header, width: int, height: int, seq: int) -> Message:
    payload, base_ns = encode_mono(events)
    return _serialise(EVENT_PACKET, header, height, width, seq, base_ns, "mono", False, payload)


def event_array(events: Events, header: Header, width: int, height: int) -> Message:
    records = np.zeros(len(events), _CDR_EVENT)
    records["x"], records["y"], records["p"] = events.x, events.y, events.p
    records["sec"], records["nanosec"] = np.divmod(events.t_ns, SECOND)
    body = records.tobytes()
    start = _serialise(EVENT_ARRAY, header, height, width, []).data[:-4]
    return Message(EVENT_ARRAY, start + struct.pack("<I", len(events)) + body[:4] + body[6:-1])


def image_message(frame: Frame, frame_id: str) -> Message:
    height, width = frame.pixels.shape[:2]
    encoding, data = "mono8" if frame.pixels.ndim == 2 else "rgb8", frame.pixels.ravel()
    return _serialise(
        IMAGE, Header(frame.t_ns, frame_id), height, width, encoding, 0, len(data) // height, data
    )


def camera_info(
    header: Header, width: int, height: int, intrinsics: tuple[float, float, float]
) -> Message:
    """A ``CameraInfo`` without distortion, from the focal length and the principal point."""
    focal, cx, cy = intrinsics
    projection = np.array([[focal, 0, cx, 0], [0, focal, cy, 0], [0, 0, 1, 0]])
    matrices = np.zeros(5), projection[:, :3], np.eye(3), projection
    return camera_info_message(header, width, height, "plumb_bob", matrices)


def camera_info_message(
    header: Header, width: int, height: int, model: str, matrices: Iterable[ArrayLike]
) -> Message:
    """``matrices`` are D, K, R and P, and ``model`` names the distortion model."""
    whole: Any = typestore().types["sensor_msgs/msg/RegionOfInterest"]
    flat = (np.ravel(matrix).astype(float) for matrix in matrices)
    return _serialise(
        CAMERA_INFO, header, height, width, model, *flat, 0, 0, whole(0, 0, 0, 0, False)
    )


def as_cdr(message: Message) -> Message:
    """The same message as ROS 2 sends it."""
    if message.serialisation == "cdr":
        return message
    if message.type != EVENT_ARRAY:
        with _reraise_as_truncated(message):
            return Message(message.type, bytes(typestore().ros1_to_cdr(message.data, message.type)))
    array = read_event_message(message)
    assert isinstance(array.content, Events)
    return event_array(array.content, array.header, array.width, array.height)
