"""A second camera films spots whose places in the event camera's view are known."""

import cv2
import numpy as np
import pytest
from calibration_file import CALIBRATION
from support import frames_of, random_events

from hmnet_ros.cli.main import main
from hmnet_ros.errors import CalibrationError, SettingError
from hmnet_ros.events import MS, Frame
from hmnet_ros.events.messages import CAMERA_INFO, IMAGE, Header, camera_info, image_message
from hmnet_ros.geometry.calibration import Calibration
from hmnet_ros.geometry.registration import FrameRegistration
from hmnet_ros.geometry.registration_options import RegistrationOptions
from hmnet_ros.recordings import open_recording
from hmnet_ros.recordings.recording import BagMessage, as_bag_messages
from hmnet_ros.recordings.storage.writer import write_bag

SENSOR = 346, 260
RAYS = np.array([(0, 0, 1), (-0.45, 0.3, 1), (0.4, -0.35, 1)])
COS, SIN = np.cos(np.radians(5)), np.sin(np.radians(5))
LEFT = np.array([[COS, 0, SIN], [0, 1, 0], [-SIN, 0, COS]])
"""In a camera that turns to the left, everything moves to the right."""
DOWN = np.array([[1, 0, 0], [0, COS, -SIN], [0, SIN, COS]])
ROLLED = np.array([[COS, SIN, 0], [-SIN, COS, 0], [0, 0, 1]])


def lens(size, focal, k1=0.0, model="plumb_bob", r=None):
    k = focal, 0, (size[0] - 1) / 2, 0, focal, (size[1] - 1) / 2, 0, 0, 1
    r = np.eye(3) if r is None else r
    return Calibration(*size, model, (k1, 0, 0, 0), k, tuple(r.ravel()), (0,) * 12)


EVENTS, WIDE = lens(SENSOR, 260), lens((1280, 720), 640)


def places(info, rays):
    project = cv2.fisheye if info.distortion_model == "equidistant" else cv2
    k, d, still = np.reshape(info.k, (3, 3)), np.array(info.d, float), np.zeros(3)
    return project.projectPoints(rays[:, None], still, still, k, d)[0][:, 0]


def filmed(info, rotation):
    """Each spot has a colour of its own."""
    spots, xs, ys = places(info, RAYS @ rotation.T), np.arange(info.width), np.arange(info.height)
    planes = [
        np.outer(np.exp(-((ys - y) ** 2) / 50), np.exp(-((xs - x) ** 2) / 50)) for x, y in spots
    ]
    return Frame(20 * MS, (255 * np.dstack(planes)).astype(np.uint8))


def error_px(frame, info=EVENTS):
    assert frame.pixels.shape[1::-1] == SENSOR
    moments = [cv2.moments(frame.pixels[..., i].clip(20) - 20) for i in range(3)]
    found = [(m["m10"] / m["m00"], m["m01"] / m["m00"]) for m in moments]
    return np.abs(found - places(info, RAYS)).max()


def registration(events=None, frames=None, **options):
    made = FrameRegistration(RegistrationOptions(**options))
    made.event_info, made.frame_info = events, frames
    return made


@pytest.mark.parametrize(
    ("text", "rotation", "events", "frames"),
    [
        ("0,0,5", LEFT, EVENTS, WIDE),
        ("0 5 0", DOWN, lens(SENSOR, 260, -0.2), lens((640, 480), 350, -0.1)),
        ("[5, 5, 5]", ROLLED @ DOWN @ LEFT, EVENTS, lens((640, 480), 350, 0.05, "equidistant")),
        (str(LEFT.round(4)), LEFT, EVENTS, lens(SENSOR, 200)),
        ("stereo", LEFT.T @ DOWN, lens(SENSOR, 260, r=DOWN), lens((640, 480), 350, r=LEFT)),
    ],
    ids=["yaw", "pitch", "fisheye", "matrix", "stereo"],
)
def test_calibrations_and_a_rotation_put_each_spot_where_the_events_are(
    text, rotation, events, frames
):
    register = registration(events, frames, frame_rotation=text)
    assert error_px(register(filmed(frames, rotation), SENSOR), events) < 0.2
    assert not register.problem


@pytest.mark.parametrize("name", ["h.txt", "h.json", "h.npy", "h.yaml", "h.xml"])
def test_a_homography_does_the_same_in_each_kind_of_file(name, tmp_path):
    k_events, k_frames = (np.reshape(info.k, (3, 3)) for info in (EVENTS, WIDE))
    matrix, path = -2 * k_events @ LEFT.T @ np.linalg.inv(k_frames), tmp_path / name
    if path.suffix in (".yaml", ".xml"):
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        storage.write("H", matrix)
        storage.release()
    elif path.suffix == ".json":
        path.write_text(str(matrix.tolist()))
    else:
        (np.save if path.suffix == ".npy" else np.savetxt)(path, matrix)
    assert error_px(registration(frame_homography=str(path))(filmed(WIDE, LEFT), SENSOR)) < 0.2


def test_what_a_narrow_distorting_camera_does_not_see_is_plain_and_no_ghost():
    narrow = lens((320, 240), 500, -0.5)
    register = registration(lens(SENSOR, 120), narrow, frame_rotation="0,0,0")
    pixels = np.tile(np.arange(320) // 2, (240, 1)).astype(np.uint8)
    warped = register(Frame(0, pixels), SENSOR).pixels
    rows, columns = np.nonzero(register.covered)
    assert (np.ptp(columns), np.ptp(rows)) == pytest.approx((85, 63), abs=3)
    assert np.unique(warped[~register.covered]).tolist() == [pytest.approx(79, abs=1)]


def test_frames_are_left_out_until_both_calibrations_are_there():
    register, frame = registration(frame_rotation="0,0,5"), filmed(WIDE, LEFT)
    for name, info, remedy in (("event", EVENTS, "set calibration"), ("frame", WIDE, "set frame_")):
        assert register(frame, SENSOR) is None
        assert remedy in register.problem
        setattr(register, f"{name}_info", info)
    assert error_px(register(frame, SENSOR)) < 0.2
    assert register(Frame(0, frame.pixels[:99]), SENSOR) is None
    assert "is for 1280x720 pixels" in register.problem


@pytest.mark.parametrize(
    ("infos", "size", "report"),
    [
        ((EVENTS, lens(SENSOR, 200)), SENSOR, "82x66 degrees against 67x53 degrees"),
        ((), (1280, 720), "1280x720 pixels against 346x260 pixels"),
        ((EVENTS, lens((692, 520), 520)), (692, 520), "If their camera has another view"),
    ],
)
def test_without_an_alignment_another_field_of_view_is_reported(infos, size, report):
    register, frame = registration(*infos), Frame(0, np.zeros(size[::-1], np.uint8))
    assert register(frame, SENSOR) is frame
    assert report in register.describe()
    assert bool(register.problem) == ("against" in report)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frame_rotation": "5"}, "roll,pitch,yaw"),
        ({"frame_rotation": "0,0,nan"}, "roll,pitch,yaw"),
        ({"frame_rotation": "1,0,0,0,1,0,0,0,-1"}, "rotation matrix"),
        ({"frame_calibration": "rgb.yaml"}, "needs frame_rotation"),
        ({"frame_rotation": "0,0,0", "frame_homography": "h.txt"}, "replaces"),
        ({"frame_homography": "missing.txt"}, "cannot read the homography"),
        ({"frame_homography": __file__}, "3x3 matrix"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with pytest.raises((SettingError, CalibrationError), match=cause):
        registration(**options)


def test_a_bags_two_calibrations_align_its_frames_and_convert_keeps_that(tmp_path, capsys):
    def info(topic, lens):
        intrinsics = lens.k[0], lens.k[2], lens.k[5]
        return BagMessage(0, topic, camera_info(Header(0, ""), lens.width, lens.height, intrinsics))

    image = BagMessage(40 * MS, "/rgb/image_raw", image_message(filmed(WIDE, LEFT), "rgb"))
    infos = info("/event_camera/camera_info", EVENTS), info("/rgb/camera_info", WIDE)
    write_bag(
        tmp_path / "bag", [], [*infos, *as_bag_messages([random_events(0, 40)], *SENSOR), image]
    )

    def convert(name, *options):
        paths = str(tmp_path / "bag"), str(tmp_path / name)
        assert main(["convert", *paths, f"--image-topic={image.topic}", *options]) == 0
        return capsys.readouterr().out

    (tmp_path / "davis.yaml").write_text(CALIBRATION)
    assert "another field of view" in convert("copy", f"--calibration={tmp_path}/davis.yaml")
    copy = open_recording(tmp_path / "copy", image_topic=image.topic)
    assert [t.type for t in copy.topics[1:]] == [IMAGE, CAMERA_INFO, CAMERA_INFO]
    assert (copy.calibration().focal_px, copy.frame_calibration().focal_px) == (226, 640)

    assert "cover 100%" in convert("aligned", "--frame-rotation=0,0,5")
    aligned = open_recording(tmp_path / "aligned")
    assert (aligned.separate_frames, aligned.calibration().focal_px) == (False, 260)
    assert error_px(*frames_of(aligned)) < 0.2
