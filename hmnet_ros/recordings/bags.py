"""ROS 2 bags (MCAP and SQLite) and ROS 1 bags."""

from __future__ import annotations

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from hmnet_ros.errors import MessageError, RecordingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.events.camera import CameraStream
from hmnet_ros.events.images import decode_image
from hmnet_ros.events.messages import (
    CAMERA_INFO,
    EVENT_LAYOUTS,
    IMAGE_TYPES,
    Message,
    read_camera_info,
)
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.recordings.recording import BagMessage, BagTopic, Recording
from hmnet_ros.recordings.storage.base import Storage
from hmnet_ros.recordings.storage.compression import unpack_message
from hmnet_ros.recordings.storage.parts import ROS1_ENDINGS, find_parts, open_part
from hmnet_ros.recordings.topics import (
    beside,
    choose_topic,
    frame_candidates,
    info_topic,
    is_own_frame,
)

Read = TypeVar("Read")

_MESSAGES_TRIED = 4
_log = logging.getLogger(__name__)


class Bag(Recording):
    """The events of one topic, and the frames that belong to them. Bad messages are counted."""

    def __init__(self, path: Path, events_topic: str | None, image_topic: str | None) -> None:
        super().__init__(path)
        ros1 = path.name.endswith(ROS1_ENDINGS) and path.is_file()
        self.format = "ROS 1 bag" if ros1 else "ROS 2 bag"
        self._serialisation: Literal["cdr", "ros1"] = "ros1" if ros1 else "cdr"
        self._parts: dict[Path, Storage] = {}
        found = self._open_parts()
        events = choose_topic(path, found, events_topic, tuple(EVENT_LAYOUTS), "events_topic")
        if events is None:
            others = ", ".join(f"{topic.name} ({topic.type})" for topic in found.values())
            raise RecordingError(f"{path} has no event topic, only: {others or 'none'}")
        camera, images = self._read_geometry(events), None
        if image_topic is None:
            candidates = frame_candidates(events.name, found)
            images = next((t for t in candidates if self._holds_own_frames(t, camera)), None)
        elif image_topic:
            images = choose_topic(path, found, image_topic, IMAGE_TYPES, "image_topic")
        self._camera_topics = [events, *([images] if images else [])]
        self._foreign_images = [
            topic.name
            for topic in found.values()
            if topic.type in IMAGE_TYPES and image_topic is None
        ]
        self.frame_id = camera.frame_id
        self.separate_frames = images is not None and self._is_other_camera(images, camera)
        infos = {name: topic for name, topic in found.items() if topic.type == CAMERA_INFO}
        self._info = infos.pop(beside(events.name, "camera_info"), None)
        self.frame_info_topic = infos.get(info_topic(images.name)) if images else None
        self.topics = self._camera_topics + [t for t in (self._info, self.frame_info_topic) if t]

    @cached_property
    def duration_ns(self) -> int | None:
        with suppress(Exception):  # the damage is named when the messages are read
            return sum(storage.duration_ns() for storage in self._parts.values()) or None
        return None

    def calibration(self) -> Calibration | None:
        sensor = self.width, self.height
        return next(
            (c for c in self._calibrations(self._info) if (c.width, c.height) == sensor), None
        )

    def frame_calibration(self) -> Calibration | None:
        return next(self._calibrations(self.frame_info_topic), None)

    def describe_input(self) -> str:
        events, *images = (topic.name for topic in self._camera_topics)
        if images:
            return f"Reading events from {events} and frames from {images[0]}."
        text = f"Reading events from {events}, without frames."
        if self._foreign_images:
            text += " To use images that are not this camera's own, set image_topic to one of: "
        return text + ", ".join(self._foreign_images)

    def _open_parts(self) -> dict[str, BagTopic]:
        """Open each file of the bag, and return the topics that have a message."""
        files, fault = find_parts(self.path) if self.path.is_dir() else ([self.path], "")
        found: dict[str, BagTopic] = {}
        faults, failures = {self.path: fault}, dict[Path, str]()
        for file in files:
            with _noting_failure(failures, file):
                storage = self._parts[file] = open_part(file, self._scratch)
                faults[file] = storage.damage
                for topic in storage.topics():
                    found.setdefault(topic.name, topic)
        if not found and (failures or any(faults.values())):
            file, fault = next(each for each in [*failures.items(), *faults.items()] if each[1])
            raise RecordingError(f"{file} {fault}, and no message of a {self.format} is whole")
        for file, fault in [*faults.items(), *failures.items()]:
            if fault:
                self._note_damage(file, fault)
        return found

    def _scratch(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="hmnet-bag-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _read_geometry(self, events: BagTopic) -> CameraStream:
        camera, fault = CameraStream(), "it is empty"
        for bag_message in self._messages_on([events]):
            try:
                camera.read(bag_message.message)
            except MessageError as error:
                fault = str(error)
            if camera.sensor:
                (self.width, self.height), self.encoding = camera.sensor, camera.encoding
                return camera
        raise RecordingError(f"{self.path} has no usable message on {events.name}: {fault}")

    def _first(self, topic: BagTopic | None, read: Callable[[Message], Read]) -> Iterator[Read]:
        """What can be read of a topic's first few messages."""
        for bag_message in islice(self._messages_on([topic]), _MESSAGES_TRIED) if topic else ():
            with suppress(MessageError):
                yield read(bag_message.message)

    def _calibrations(self, topic: BagTopic | None) -> Iterator[Calibration]:
        return filter(None, map(Calibration.of, self._first(topic, read_camera_info)))

    def _holds_own_frames(self, topic: BagTopic, camera: CameraStream) -> bool:
        images = self._first(topic, decode_image)
        # If all are bad, they are read, so that they are counted and named.
        return next((is_own_frame(camera, topic, *image) for image in images), True)

    def _is_other_camera(self, topic: BagTopic, camera: CameraStream) -> bool:
        images = self._first(topic, decode_image)
        return next((camera.is_separate(*image) for image in images), False)

    def _stored_items(self) -> Iterator[Events | Frame]:
        camera = CameraStream(self.counters)
        for bag_message in self._messages_on(self._camera_topics):
            try:
                items = camera.read(bag_message.message)
            except MessageError as error:
                if self.counters.bad_messages == 1:
                    _log.warning(
                        "%s: dropped a message on %s: %s", self.path, bag_message.topic, error
                    )
                continue
            if camera.sensor not in (None, (self.width, self.height)):
                raise RecordingError(
                    f"{self.path} changes its sensor's size to {camera.sensor} midway"
                )
            yield from items

    def messages(self) -> Iterator[BagMessage]:
        return self._messages_on(self.topics)

    def _messages_on(self, topics: list[BagTopic]) -> Iterator[BagMessage]:
        names, failures = {topic.name for topic in topics}, dict[Path, str]()
        for file, storage in self._parts.items():
            with _noting_failure(failures, file):
                for topic, arrival_ns, data in storage.messages(names):
                    data = unpack_message(data) if self._serialisation == "cdr" else data
                    message = Message(topic.type, data, self._serialisation)
                    yield BagMessage(arrival_ns, topic.name, message)
            if file in failures:
                self._note_damage(file, failures[file])


@contextmanager
def _noting_failure(failures: dict[Path, str], file: Path) -> Iterator[None]:
    """Note a damaged file in ``failures``, and go on. System errors, such as a full disk, pass."""
    try:
        yield
    except FileNotFoundError:
        failures[file] = "is missing"
    except Exception as error:  # each storage and compression library has its own errors
        if isinstance(error, OSError) and error.errno:
            raise
        failures[file] = f"is damaged ({' '.join(str(error).split()) or type(error).__name__})"
