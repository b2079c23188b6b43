"""Labelling a recording with a teacher, and reading the labels back."""

import json

import cv2
import numpy as np
import pytest
import torch
from dataset_writers import edited_copy, label_recording

from hmnet_ros.cli.main import main
from hmnet_ros.datasets import find_dataset


@pytest.fixture
def labelled(drive):
    return label_recording(drive)


def test_a_teacher_scores_fully_on_its_own_labels(labelled, capsys):
    assert main(["eval", "--model=det-nano", f"--dataset={labelled}"]) == 0
    assert float(capsys.readouterr().out.splitlines()[1].split()[1]) > 0.97
    images = json.loads((labelled / "annotations.json").read_bytes())["images"]
    assert [cv2.imread(str(labelled / i["file_name"])).shape for i in images] == [(260, 346, 3)] * 7


def test_a_hugging_face_detector_labels_the_frames_in_our_classes(drive, tmp_path, capsys):
    transformers = pytest.importorskip("transformers")

    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
    }
    config = transformers.YolosConfig(
        **sizes, num_detection_tokens=3, id2label={0: "cat", 1: "bus"}
    )
    model = transformers.YolosForObjectDetection(config).requires_grad_(False)
    for head, bias in (
        (model.class_labels_classifier, [0, 9.0, 0]),
        (model.bbox_predictor, [0.0] * 4),
    ):
        head.layers[-1].weight.zero_()
        head.layers[-1].bias.copy_(torch.tensor(bias))
    model.save_pretrained(tmp_path / "teacher")
    processor = {"image_processor_type": "YolosImageProcessor", "size": {"height": 64, "width": 64}}
    (tmp_path / "teacher/preprocessor_config.json").write_text(json.dumps(processor))

    command = ["label", str(drive), str(tmp_path / "out"), f"--teacher={tmp_path}/teacher"]
    assert main(command) == 1
    assert "knows no 'car', only: bus, cat" in capsys.readouterr().err
    assert main([*command, "--classes=cat, large = bus", "--start=0.2", "--end=0.5"]) == 0
    _, spec, (sequence,) = find_dataset(tmp_path / "out")
    assert spec.classes == ("cat", "large")
    assert len(sequence.label_times_ns) == 3
    assert [part.tolist() for part in sequence.label(0)] == [[[86.5, 65, 259.5, 195]], [1], [False]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labels_survive_an_annotation_tool(labelled, encoding):
    def export(coco):
        del coco["info"]
        coco["images"].reverse()
        for image in coco["images"]:
            image["file_name"] = "C:\\task\\" + image["file_name"][7:-4] + "_png.rf.0a1b.jpg"

    sequences = [
        find_dataset(folder).sequences[0]
        for folder in (labelled, edited_copy(labelled, export, encoding))
    ]
    np.testing.assert_equal(
        *([sequence.label_times_ns, *sequence.label(3)] for sequence in sequences)
    )
