"""Reading and labelling datasets of ordinary pictures."""

import shutil

import cv2
import numpy as np
import pytest
from dataset_writers import edit_annotations, score_table, white_cards

from hmnet_ros.cli.main import main
from hmnet_ros.datasets import find_dataset
from hmnet_ros.datasets.classes import ClassMap
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.textures import Textures


@pytest.fixture
def cards(tmp_path):
    return white_cards(tmp_path)


@pytest.mark.parametrize("kind", ["folder", "json", "zip", "tar", "gztar"])
def test_folders_and_archives_give_the_same_pictures_split_as_marked(cards, kind):
    paths = {"folder": cards, "json": cards / "annotations.json"}
    path = paths.get(kind) or cards.parent / shutil.make_archive(cards, kind, cards.parent, "cards")
    training, validation = (find_dataset(path, held_out=each) for each in (False, True))
    assert training.spec.classes == ("Card", "dog")
    assert [picture.path.name for picture in training.pictures] == ["0.png", "1.png", "2.png"]
    ((pixels, labels),) = (picture.read() for picture in validation.pictures)
    assert (pixels.shape, labels.boxes.tolist()) == ((200, 300, 3), [[150, 50, 225, 120]])


def test_cocos_own_layout_is_split_by_its_names(cards, tmp_path):
    edit_annotations(cards, lambda coco: [image.pop("split") for image in coco["images"]])
    (tmp_path / "coco/annotations").mkdir(parents=True)
    for split in ("train2017", "val2017"):
        shutil.copytree(cards / "images", tmp_path / "coco" / split)
        shutil.copy(
            cards / "annotations.json", tmp_path / f"coco/annotations/instances_{split}.json"
        )
    for held_out, split in ((False, "train2017"), (True, "val2017")):
        pictures = find_dataset(tmp_path / "coco", held_out=held_out).pictures
        assert [picture.path.parent.name for picture in pictures] == [split] * 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["annotations"][0].update(bbox=[0.1, 0.2, 0.3, 0.4]), "fractions"),
        (lambda c: c["annotations"][0].update(bbox=[400, 20, 30, 40]), "lies outside"),
        (lambda c: c["images"][1].update(id=0), "several images have the id 0"),
        (lambda c: c["categories"][1].update(id=7), "an id of its own"),
        (lambda c: c["images"][1].update(file_name="gone.png"), "gone.png, which is missing"),
        (lambda c: c["images"][0].update(width=600), "but its labels of"),
    ],
)
def test_labels_that_would_mislead_are_refused_with_the_cause(cards, change, cause):
    edit_annotations(cards, change)
    with pytest.raises(RecordingError, match=cause):
        find_dataset(cards).pictures[0].read()


def test_people_become_riders_passengers_or_pedestrians():
    rows = [
        ([10, 10, 30, 60], 0),  # on the bicycle
        ([5, 35, 35, 70], 1),
        ([100, 10, 120, 72], 0),  # beside the bus
        ([130, 15, 140, 30], 0),  # in it
        ([95, 0, 200, 70], 2),
        ([96, 1, 200, 70], 3),  # the same again
    ]
    boxes, ids = map(np.array, zip(*rows, strict=True))
    mapping = ClassMap(
        "car=bus+truck,pedestrian=Person,rider", ["person", "bicycle", "bus", "truck"]
    )
    labels = mapping(Labels(boxes.astype(float), ids, np.zeros(6, bool)), by_model=True)
    assert labels.class_ids.tolist() == [2, 1, 1, 0]
    assert labels.ignored.tolist() == [False, False, True, False]
    assert labels.boxes[0].tolist() == [5, 10, 35, 70]
    with pytest.raises(SettingError, match="knows no 'rider'"):
        ClassMap("rider", ["person", "car"])


def test_a_source_that_has_riders_does_not_keep_another_from_getting_them(cards):
    def cyclist(coco):
        coco["categories"] = [{"id": 7, "name": "person"}, {"id": 9, "name": "bicycle"}]
        coco["annotations"][1].update(image_id=0, category_id=9, bbox=[25, 80, 70, 50])

    edit_annotations(shutil.copytree(cards, cards.with_name("cyclists")), cyclist)
    edit_annotations(cards, lambda coco: coco["categories"][0].update(name="rider"))
    pictures = find_dataset(cards.parent, "rider").pictures
    assert [len(picture.labels.boxes) for picture in pictures] == [1, 1, 1, 1, 0, 0]


def test_a_folder_of_pictures_is_labelled_and_its_teacher_scores_well_on_it(tmp_path, capsys):
    scenes = SceneGenerator(Textures(split="val"))
    (tmp_path / "photos/day 2").mkdir(parents=True)
    for seed in range(2):
        light = scenes.generate(seed, (320, 220), "drive").render(0).brightness
        pixels = (255 * (0.3 * light / light.mean()).clip(0, 1) ** 0.7).astype(np.uint8)
        zoom = 2 + 2 * seed  # the larger picture is scaled down when it is read
        cv2.imwrite(f"{tmp_path}/photos/day 2/{seed}.PNG", pixels.repeat(zoom, 0).repeat(zoom, 1))
    (tmp_path / "photos/._0.jpg").write_bytes(b"what macOS leaves")
    command = ["label", f"{tmp_path}/photos", f"{tmp_path}/labels", "--teacher=nano"]
    assert main([*command, "--focal-px=600"]) == 1
    assert "one focal length cannot serve both" in capsys.readouterr().err
    assert main(command) == 0
    assert "boxes and masks and depth on 2 pictures" in capsys.readouterr().out
    assert main(["eval", f"--dataset={tmp_path}/labels"]) == 0
    header, table = score_table(capsys.readouterr().out)
    assert header == ["still", "moving", "events alone"]
    assert table["AP50 car"][0] > 0.9
    assert table["AP50 car"][1] > 0.5
    assert table["pixel accuracy"][0] > 0.97
    assert table["AbsRel"][0] < 0.02
