"""Labelling, training and scoring with ordinary pictures."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch

from hmnet_ros.cli.main import main
from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import find_dataset
from hmnet_ros.datasets.classes import ClassMap
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.errors import ModelError, RecordingError, SettingError
from hmnet_ros.models.hmnet.encoder import ImageEncoder
from hmnet_ros.models.weights import renamed
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.pretrained import load_pretrained
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.collages import CollageGenerator
from hmnet_ros.training.trainer import Trainer


@pytest.fixture
def cards(tmp_path):
    """A COCO folder of white cards on black. The last picture is for validation."""
    folder, images, boxes = tmp_path / "cards", [], []
    (folder / "images").mkdir(parents=True)
    for i in range(4):
        pixels, (x, y, w, h) = np.zeros((200, 300), np.uint8), (30 + 40 * i, 50, 60 + 5 * i, 70)
        pixels[y : y + h, x : x + w] = 255
        cv2.imwrite(str(folder / f"images/{i}.png"), pixels)
        split = "val" if i == 3 else "train"
        images.append(
            {"id": i, "file_name": f"{i}.png", "width": 300, "height": 200, "split": split}
        )
        boxes.append({"id": i, "image_id": i, "category_id": 7, "bbox": [x, y, w, h]})
    categories = [{"id": 7, "name": "Card"}, {"id": 9, "name": "dog"}]
    coco = {"images": images, "annotations": boxes, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder


def edit(folder, change):
    coco = json.loads((folder / "annotations.json").read_bytes())
    change(coco)
    (folder / "annotations.json").write_text(json.dumps(coco))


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
    edit(cards, lambda coco: [image.pop("split") for image in coco["images"]])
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
    edit(cards, change)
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

    edit(shutil.copytree(cards, cards.with_name("cyclists")), cyclist)
    edit(cards, lambda coco: coco["categories"][0].update(name="rider"))
    pictures = find_dataset(cards.parent, "rider").pictures
    assert [len(picture.labels.boxes) for picture in pictures] == [1, 1, 1, 1, 0, 0]


def test_the_boxes_of_a_moving_collage_stay_on_their_objects(cards):
    collages, shares = CollageGenerator(find_dataset(cards)), []
    for seed in range(40):
        collage = collages.generate(Rng(seed), (224, 160), 0.3)
        for view in map(collage.render, (0, 0.3)):
            for x1, y1, x2, y2 in view.boxes[view.visible > 0.99].round().astype(int):
                shares.append((view.brightness[y1:y2, x1:x2] > 0.005).mean())
    assert len(shares) > 40
    assert np.percentile(shares, 10) > 0.85


def test_stills_train_the_encoder_and_streams_the_rest(cards, tmp_path):
    recipe = Recipe(variant="mobile", pretrained="", dataset=str(cards), batch=4, iterations=40)
    recipe = replace(recipe, stills=True, generated_share=0.1, full_size_share=0.0)
    stills = Trainer(recipe, tmp_path / "stills", "cpu")
    first = {name: tensor.clone() for name, tensor in stills.model.state_dict().items()}
    rounds = [stills.train_round() for _ in range(2)]
    assert rounds[1]["object"] < 0.9 * rounds[0]["object"]
    stills.run()
    recipe = replace(recipe, stills=False, freeze_detail=True, iterations=2)
    streams = Trainer(replace(recipe, start_from=str(stills.weights_path)), tmp_path / "b", "cpu")
    streams.run()
    second, third = (load_model(run.weights_path).state_dict() for run in (stills, streams))
    assert streams.model.spec.classes == ("Card", "dog")
    for before, after, parts in (
        (first, second, {"backbone.encoder", "backbone.detail", "auxiliary.weight"}),
        (second, third, {"backbone.memories", "backbone.event_write", "head.obj_pred"}),
    ):
        changed = {
            ".".join(k.split(".")[:2]) for k in after if not torch.equal(before[k], after[k])
        }
        assert changed & {"backbone.encoder", "backbone.memories"} <= parts <= changed


def test_a_folder_of_pictures_is_labelled_and_its_teacher_scores_well_on_it(tmp_path, capsys):
    scenes = SceneGenerator(Textures(split="val"))
    (tmp_path / "photos/day 2").mkdir(parents=True)
    for seed in range(4):
        light = scenes.generate(seed, (692, 520), "drive").render(0).brightness
        pixels = 255 * (0.3 * light / light.mean()).clip(0, 1) ** 0.7
        cv2.imwrite(str(tmp_path / f"photos/day 2/{seed}.JPG"), pixels.astype(np.uint8))
    (tmp_path / "photos/._0.jpg").write_bytes(b"what macOS leaves")
    command = ["label", f"{tmp_path}/photos", f"{tmp_path}/labels", "--teacher=det-nano"]
    assert main(command) == 0
    assert "on 4 pictures" in capsys.readouterr().out
    assert main(["eval", "--model=det-nano", f"--dataset={tmp_path}/labels"]) == 0
    header, _, cars, *_ = capsys.readouterr().out.splitlines()
    assert header.split() == ["still", "moving", "events", "alone"]
    still, moving, _ = map(float, cars.split()[2:])
    assert still > 0.9
    assert moving > 0.5


def test_the_pretrained_encoder_is_read_in_timms_layout(tmp_path):
    theirs, ours = ImageEncoder(48), ImageEncoder(48)
    renames = (
        (r"^(stem\.blocks.*)\.bn\.", r"\1.bn1."),
        (r"^stem\.frame", "conv_stem"),
        (r"^stem\.bn", "bn1"),
        (r"^stem\.", ""),
        ("^middle", "blocks.2"),
        ("^coarse", "blocks.3"),
    )
    tensors = {renamed(name, renames): tensor for name, tensor in theirs.state_dict().items()}
    tensors["conv_stem.weight"] = tensors["conv_stem.weight"].repeat(1, 3, 1, 1) / 3
    safetensors.torch.save_file(tensors, path := tmp_path / "model.safetensors")
    load_pretrained(ours, str(path))
    for part in ("stem.frame", "stem.blocks", "middle", "coarse"):
        torch.testing.assert_close(*(m.get_submodule(part).state_dict() for m in (ours, theirs)))
    path.write_bytes(b"junk")
    with pytest.raises(ModelError, match="--start-from det-nano"):
        load_pretrained(ours, str(path))
