from dataclasses import replace

import cv2
import numpy as np
from support import random_events

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Depth, Detections, Segmentation
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.render import painters
from hmnet_ros.render.overlay import Overlay
from hmnet_ros.render.painters import box_colour
from hmnet_ros.render.text import tag


def test_the_picture_shows_its_own_instant():
    overlay = Overlay()
    overlay.observe(Frame(90 * MS, np.full((50, 50), 100, np.uint8)))
    overlay.observe(Frame(130 * MS, np.full((50, 50), 200, np.uint8)))
    overlay.observe(Events(np.array([10, 95, 96, 120]) * MS, [1, 2, 3, 4], [1] * 4, [1, 1, 0, 1]))
    result = Detections(100 * MS, np.array([[100.0, 100, 200, 150]]), [0.9], [0], [1])
    picture = overlay.draw(result, DATASETS["gen1"], (640, 480)).astype(int)

    old, brighter, darker, future = picture[1, 1:5]
    assert old.tolist() == future.tolist() == picture[125, 150].tolist() == [100] * 3
    assert (brighter.argmax(), darker.argmax(), picture[150, 150].argmax()) == (0, 2, 1)


def test_a_figure_stays_visible_under_dense_events():
    overlay, pixels = Overlay(), np.full((48, 64), 160, np.uint8)
    pixels[10:40, 30:36] = 60
    overlay.observe(Frame(0, pixels))
    overlay.observe(random_events(0, 20, per_ms=3000))
    grey = overlay.scene(20 * MS, (64, 48)).mean(2)
    assert grey[pixels == 160].min() - grey[pixels == 60].max() > 60


def test_tags_cover_neither_each_other_nor_a_neighbour_and_stay_in_the_picture():
    boxes = [[100, 100, 120, 140], [110, 100, 130, 140], [300, 100, 320, 140], [305, 70, 400, 98]]
    boxes, ids = np.array([*boxes, [620, 0, 640, 480]], float), np.arange(5)
    spec = replace(DATASETS["gen1"], classes=tuple("abcde"))
    picture = Overlay().draw(Detections(0, boxes, ids / 9, ids, ids), spec, (640, 480))
    for i, name in enumerate(spec.classes):
        whole = tag(box_colour(i), name, f"#{i} {i / 9:.2f}")
        difference = cv2.matchTemplate(picture, whole, cv2.TM_SQDIFF_NORMED)
        assert difference.min() < 1e-4, name
    assert (picture[73:96, 308:397] == 24).all()


def test_aligned_frames_are_outlined_and_show_their_events_under_a_map():
    covered, pictures = np.zeros((480, 640), bool), []
    covered[100:400, 200:500] = True
    for overlay in Overlay(), Overlay(covered):
        overlay.observe(Frame(0, np.full((480, 640), 100, np.uint8)))
        overlay.observe(Events(np.array([MS]), [300], [300], [1]))
        labels = Segmentation(5 * MS, np.zeros((480, 640), np.uint8))
        pictures.append(overlay.draw(labels, DATASETS["dsec"], (640, 480)))
    changed = (pictures[0] != pictures[1]).any(2)
    assert np.flatnonzero(changed[300]).tolist() == [200, 300, 499]


def test_relative_depth_is_shown_without_any_metres(monkeypatch):
    texts = []
    monkeypatch.setattr(painters, "tag", lambda c, text: texts.append(text) or tag(c, text))
    relative = np.tile(np.linspace(0.1, 0.9, 640, dtype=np.float32), (480, 1))
    picture = Overlay().draw(Depth(0, None, relative), DATASETS["mvsec"], (640, 480))
    assert (picture[240, 0].argmax(), picture[240, -1].argmax()) == (0, 2)
    assert texts[:2] == ["near", "far"]
    assert not any(map(str.isdigit, "".join(texts)))


def test_labels_and_depth_are_coloured_as_their_legends_say():
    labels, depth_m = np.full((480, 640), 8, np.uint8), np.full((480, 640), 20, np.float32)
    for result, dataset in ((Segmentation(0, labels), "dsec"), (Depth(0, depth_m), "mvsec")):
        picture = Overlay().draw(result, DATASETS[dataset], (640, 480)).astype(float)
        tint = (picture[240, 320] - 0.35 * 24) / 0.65
        swatches = np.array(list(dict.fromkeys(map(tuple, picture[0]))))[:-1]
        assert len(swatches) == {"dsec": 11, "mvsec": 5}[dataset]
        assert abs(swatches - tint).sum(1).argmin() == {"dsec": 8, "mvsec": 3}[dataset]
