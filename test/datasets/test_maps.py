"""Class masks and depth maps beside pictures."""

import cv2
import numpy as np
import pytest
from dataset_writers import edit_annotations, white_cards

from hmnet_ros.datasets import find_dataset
from hmnet_ros.datasets.maps import DepthMap, encode_depth
from hmnet_ros.errors import RecordingError, SettingError


@pytest.fixture
def cards(tmp_path):
    """The first picture is large, and has maps with three upright bands."""
    folder = white_cards(tmp_path)
    cv2.imwrite(str(folder / "images/0.png"), np.zeros((300, 1280), np.uint8))
    for name, values in ("mask", np.uint8([0, 1, 255])), ("depth", np.uint16([2560, 0, 65535])):
        cv2.imwrite(str(folder / f"{name}.png"), np.tile(values.repeat([400, 400, 480]), (300, 1)))

    def add_maps(coco):
        coco["mask_classes"] = ["Road", "sky"]
        coco["images"][0].update(width=1280, height=300, mask="mask.png")
        coco["images"][0].update(depth="depth.png", focal_px=1000)

    return edit_annotations(folder, add_maps)


def bands(dataset):
    (picture,) = dataset.pictures
    values = picture.read_map(dataset.spec.task)
    assert values.shape == picture.read()[0].shape[:2] == (150, 640)
    return values[75, [100, 300, 500]]


def test_masks_are_matched_by_class_name(cards):
    dataset = find_dataset(cards, task="segmentation")
    assert (dataset.spec.classes, bands(dataset).tolist()) == (("Road", "sky"), [0, 1, 255])
    assert bands(dataset.in_classes(("car", "wall", "road"))).tolist() == [2, 255, 255]
    merged = find_dataset(cards, "outside=road+sky", task="segmentation")
    assert bands(merged).tolist() == [0, 0, 255]


def test_without_a_list_of_classes_a_mask_holds_category_ids(cards):
    edit_annotations(cards, lambda coco: coco.pop("mask_classes"))
    cv2.imwrite(str(cards / "mask.png"), np.tile(np.uint8([0, 9]).repeat(640), (300, 1)))
    dataset = find_dataset(cards, task="segmentation")
    assert [dataset.spec.classes[i] for i in bands(dataset)] == ["other", "other", "dog"]


def test_depth_comes_over_the_focal_length_of_the_scaled_picture(cards):
    dataset = find_dataset(cards, task="depth")
    np.testing.assert_equal(bands(dataset), np.float32([10 / 500, np.nan, np.inf]))
    assert not dataset.nominal_depth
    assert len(find_dataset(cards).pictures) == 3


def test_depth_survives_its_file(tmp_path):
    depth_m = np.float32([[1e-4, 7.25, 300, np.inf, np.nan, 0]])
    cv2.imwrite(str(tmp_path / "a.png"), encode_depth(depth_m))
    stored = DepthMap(tmp_path / "a.png", 100)
    np.testing.assert_equal(stored.read((6, 1)), [[1 / 256, 7.25, np.inf, np.inf, np.nan, np.nan]])
    assert stored.through_lens(200).read((6, 1))[0, 1] == 14.5


@pytest.mark.parametrize(("task", "name"), [("segmentation", "mask.png"), ("depth", "depth.png")])
def test_the_digest_changes_with_one_pixel_of_a_map_but_not_with_its_class_ids(cards, task, name):
    dataset = find_dataset(cards, task=task)
    before = dataset.digest()
    assert dataset.in_classes(dataset.spec.classes[::-1]).digest() == before
    values = cv2.imread(str(cards / name), cv2.IMREAD_UNCHANGED)
    values[0, 0] += 1
    cv2.imwrite(str(cards / name), values)
    assert dataset.digest() != before


@pytest.mark.parametrize(
    ("task", "change", "cause"),
    [
        ("segmentation", lambda c: c.update(mask_classes=["road"]), "1, which stands for no class"),
        ("segmentation", lambda c: c.update(mask_classes="road"), "must be a list"),
        ("segmentation", lambda c: c["images"][0].update(mask="images/1.png"), "is of size"),
        ("depth", lambda c: c["images"][0].update(depth="mask.png"), "of 16 bits"),
        ("depth", lambda c: c["images"][0].pop("focal_px"), "needs its focal_px"),
        ("depth", lambda c: c["images"][0].update(focal_px=-3), "must be a positive number"),
    ],
)
def test_maps_that_would_mislead_are_refused_with_the_cause(cards, task, change, cause):
    edit_annotations(cards, change)
    with pytest.raises(RecordingError, match=cause):
        bands(find_dataset(cards, task=task))


def test_pictures_that_have_only_maps_are_not_taken_for_empty_streets(cards):
    edit_annotations(cards, lambda coco: coco.update(categories=[], annotations=[]))
    with pytest.raises(SettingError, match="no labels for detection, only for segmentation and"):
        find_dataset(cards)
