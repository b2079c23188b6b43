import json

import cv2
import numpy as np
import pytest

from hmnet_ros.errors import SettingError
from hmnet_ros.simulation.world.camera import RIGS, MovingCamera
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.imagery import read_imagery
from hmnet_ros.simulation.world.mesh import Mesh, both, plain
from hmnet_ros.simulation.world.scene import SURFACES, Body, Scene
from hmnet_ros.simulation.world.textures import Textures


@pytest.fixture(scope="module")
def generator():
    return SceneGenerator(Textures(split="val"))


def test_boxes_masks_depth_and_visibility_are_exact():
    car = Body(Mesh().panel(both(1), (0, 2), 10, plain(1)).faces(), "car", velocity=(1, 0, 0))
    wall = Body(Mesh().panel((0.5, 9), (0, 2), 5, plain(0.5)).faces(), "wall")
    ground = Body(Mesh().floor(both(99), both(99), 0, plain(0.1)).faces(), "road")
    camera = MovingCamera(100, 80, 100.0, np.array([0, 1.0, 0]), np.zeros(3))
    scene = Scene([wall, ground, car], camera, np.zeros((1, 1), np.uint8), np.zeros(3), 2.0)

    start, later = scene.render(0), scene.render(1)
    assert start.boxes.tolist() == [[40, 30, 60, 50]]
    assert (start.tracks == 1).sum() == (start.tracks[30:50, 40:60] == 1).sum() == 400
    assert (start.visible.tolist(), later.visible.tolist()) == ([1], [0.5])
    assert later.boxes.tolist() == [[50, 30, 70, 50]]
    assert [SURFACES[later.surfaces[40, x]] for x in (10, 55, 65)] == ["background", "car", "wall"]
    assert later.depth_m[40, [10, 55, 65]] == pytest.approx([np.inf, 10, 5])
    assert later.depth_m[65, 10] == pytest.approx(100 / 25, rel=0.01)


@pytest.mark.parametrize("rig", RIGS)
def test_generated_masks_lie_in_their_boxes_and_a_seed_repeats(generator, rig):
    seen = 0
    for seed in range(6):
        scene = generator.generate(seed, rig=rig)
        view = scene.render(0.2)
        assert np.isfinite(view.brightness).all()
        for track in np.unique(view.tracks[view.tracks > 0]):
            y, x = np.nonzero(view.tracks == track)
            x1, y1, x2, y2 = view.boxes[track - 1]
            assert x1 - 1 <= x.min() <= x.max() <= x2 + 1 and y1 - 1 <= y.min() <= y.max() <= y2 + 1
            assert (
                SURFACES[view.surfaces[y[0], x[0]]] == ("car", "person")[scene.class_ids[track - 1]]
            )
            seen += 1
    assert seen
    assert np.array_equal(generator.generate(seed, rig=rig).render(0.2).brightness, view.brightness)


def test_splits_share_no_scene(generator):
    train = SceneGenerator(Textures(split="train")).generate(0, rig="drive")
    assert train.camera.focal != generator.generate(0, rig="drive").camera.focal


def test_imagery_gives_cut_outs_and_textures_without_the_objects(tmp_path):
    photo = np.zeros((120, 160), np.uint8)
    photo[40:70, 30:90] = 255
    cv2.imwrite(str(tmp_path / "a.png"), photo)
    coco = {
        "categories": [{"id": 1, "name": "car"}],
        "images": [{"id": 1, "file_name": "a.png", "split": "train"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [30, 40, 60, 30]}],
    }
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    car, texture = read_imagery(tmp_path, "train")
    assert (car.kind, car.aspect, car.grey.min()) == ("car", 2, pytest.approx(1))
    assert texture.grey.max() < 0.6
    with pytest.raises(SettingError, match="no 'val' photographs"):
        read_imagery(tmp_path, "val")


def test_queues_bring_vehicles_close():
    def car_share(queues):
        views = (scenes.generate(seed, rig="drive", queues=queues).render(0) for seed in range(8))
        return np.mean([view.surfaces == SURFACES.index("car") for view in views])

    scenes = SceneGenerator(Textures())
    assert car_share(True) > 3 * car_share(False)
