import numpy as np

from hmnet_ros.events import MS, Events, Frame
from hmnet_ros.inference import Depth, Detections, Segmentation
from hmnet_ros.models.catalogue import DATASETS
from hmnet_ros.render.overlay import Overlay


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


def test_labels_and_depth_are_coloured_as_their_legends_say():
    labels, depth_m = np.full((480, 640), 8, np.uint8), np.full((480, 640), 20, np.float32)
    for result, dataset in ((Segmentation(0, labels), "dsec"), (Depth(0, depth_m), "mvsec")):
        picture = Overlay().draw(result, DATASETS[dataset], (640, 480)).astype(float)
        tint = (picture[240, 320] - 0.35 * 24) / 0.65
        swatches = np.array(list(dict.fromkeys(map(tuple, picture[0]))))[:-1]
        assert len(swatches) == {"dsec": 11, "mvsec": 5}[dataset]
        assert abs(swatches - tint).sum(1).argmin() == {"dsec": 8, "mvsec": 3}[dataset]
