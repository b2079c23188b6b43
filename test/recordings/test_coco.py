import json

import pytest
from pycocotools.coco import COCO

from hmnet_ros.errors import RecordingError
from hmnet_ros.recordings.coco import Coco, CocoBox, CocoImage, read_coco, unpack, write_coco

BOXES = [CocoBox((1.5, 2, 30, 40), 7), CocoBox((5, 6, 7, 8), 3, crowd=True)]
EXAMPLE = Coco(
    {7: "car", 3: "dog"},
    [CocoImage(1, "a.png", (64, 48), []), CocoImage(2, "b.png", (9, 9), BOXES)],
)


def test_a_written_file_is_read_back_by_us_and_by_pycocotools(tmp_path):
    write_coco(path := tmp_path / "annotations.json", EXAMPLE, "an example")
    assert read_coco(path) == EXAMPLE
    boxes = COCO(path).imgToAnns[2]
    assert [(box["area"], box["iscrowd"]) for box in boxes] == [(1200, 0), (56, 1)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["annotations"][0].update(category_id=9), "unknown category 9"),
        (lambda c: c["annotations"][0].update(image_id=99), "unknown image 99"),
        (lambda c: c["images"][1].update(id=1), "several images have the id 1"),
        (lambda c: c["categories"][1].update(id=7), "an id of its own"),
        (lambda c: c.pop("categories"), "lacks 'categories'"),
    ],
)
def test_a_file_whose_parts_do_not_match_is_refused_with_the_cause(change, cause, tmp_path):
    write_coco(path := tmp_path / "annotations.json", EXAMPLE, "")
    change(stored := json.loads(path.read_bytes()))
    path.write_text(json.dumps(stored))
    with pytest.raises(RecordingError, match=cause):
        read_coco(path)


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_a_damaged_archive_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(b"junk")
    with pytest.raises(RecordingError, match=f"cannot unpack .*{name}"):
        unpack(tmp_path / name, tmp_path / "out")
