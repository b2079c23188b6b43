"""Labelling a recording with a teacher, and reading the labels back."""

import json
import shutil
import socket
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from aedat_writer import write_aedat4
from dataset_writers import edit_annotations, edited_copy, label_recording, score_table
from support import frames_of, moving_card

from hmnet_ros.cli.main import main
from hmnet_ros.datasets import find_dataset, map_teacher, teachers
from hmnet_ros.errors import SettingError
from hmnet_ros.evaluation import protocols
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording
from hmnet_ros.simulation.world.scene import SURFACES


@pytest.fixture
def labelled(drive):
    return label_recording(drive)


@pytest.fixture(scope="module")
def mapped(drive, tmp_path_factory):
    """The labels of all tasks, from the bundled model."""
    folder = tmp_path_factory.mktemp("mapped") / "labels"
    assert main(["label", str(drive), str(folder), "--teacher=nano", "--start=0.4"]) == 0
    return folder


def changed(folder, copy, change):
    """A copy of a folder of labels, in which a function has changed each image's record."""
    shutil.copytree(folder, copy)
    source = json.loads((folder / "source.json").read_bytes())
    (copy / "source.json").write_text(json.dumps(source | {"path": str(folder / source["path"])}))
    return edit_annotations(copy, lambda coco: [*map(change, coco["images"])])


def test_a_teacher_scores_fully_on_its_own_labels(mapped, capsys):
    assert main(["eval", f"--dataset={mapped}"]) == 0
    _, table = score_table(capsys.readouterr().out)
    assert min(table["mAP"] + table["mIoU"]) > 0.97
    assert table["RMSE (m)"][0] < 0.01
    images = json.loads((mapped / "annotations.json").read_bytes())["images"]
    assert [cv2.imread(str(mapped / i["file_name"])).shape for i in images] == [(260, 346, 3)] * 4
    assert [image["focal_px"] for image in images] == [0.75 * 346] * 4  # from its camera_info


def test_only_the_part_around_the_labels_is_run(mapped, monkeypatch):
    dataset = find_dataset(mapped)
    (sequence,) = dataset.sequences
    first = replace(sequence, label_times_ns=sequence.label_times_ns[:1])
    monkeypatch.setattr(protocols, "_OWN_LABELS", protocols.DatasetProtocol(run_up_s=0.2))
    perceiver = Perceiver("det-nano", 346, 260, score_threshold=0.01)
    (report,) = protocols.score(perceiver, dataset._replace(sequences=[first])).values()
    assert report["AP50 car"] > 0.9
    assert 40 <= perceiver.counters.steps < 60
    assert not perceiver.counters.faults()


def test_depth_without_a_focal_length_never_passes_as_metres(tmp_path, capsys):
    write_aedat4(tmp_path / "a.aedat4", [sample[:2] for sample in moving_card(8)])
    out = tmp_path / "out"
    assert main(["label", str(tmp_path / "a.aedat4"), str(out), "--teacher=depth-nano"]) == 0
    assert "give --focal-px" in capsys.readouterr().out
    image = json.loads((out / "annotations.json").read_bytes())["images"][0]
    assert {key for key in image if "depth" in key or "focal" in key} == {
        "nominal_depth",
        "nominal_focal_px",
    }
    assert main(["eval", f"--dataset={out}"]) == 0
    _, table = score_table(capsys.readouterr().out)
    assert table["AbsRel"][0] < 0.01
    assert not any(metric.endswith(("m", "(m)")) for metric in table)
    dataset = find_dataset(out, task="depth")
    with pytest.raises(SettingError, match="true metres for one camera"):
        protocols.check_model(replace(dataset.spec, lens=0), dataset)
    assert main(["eval", f"--dataset={out}", "--task=depth,segmentation"]) == 1
    assert "no labels for segmentation, only for depth" in capsys.readouterr().err


def test_the_depth_of_several_cameras_is_converted_to_one_lens(mapped, tmp_path):
    changed(mapped, tmp_path / "a", lambda image: None)
    changed(mapped, tmp_path / "b", lambda image: image.update(focal_px=image["focal_px"] * 2))
    dataset = find_dataset(tmp_path, task="depth")
    same, longer = (sequence.dense_label(0) for sequence in dataset.sequences)
    np.testing.assert_allclose(longer, same / 2)
    assert (dataset.spec.lens, dataset.nominal_depth) == (0.75, True)
    assert find_dataset(mapped, task="depth").own_camera
    assert not dataset.own_camera


def test_masks_change_their_ids_by_name_and_count_in_the_digest(mapped, tmp_path):
    dataset = find_dataset(mapped, task="segmentation")
    mask, turned = dataset.sequences[0].dense_label(1), dataset.in_classes(SURFACES[::-1])
    np.testing.assert_equal(turned.sequences[0].dense_label(1), 10 - mask)
    copy = changed(mapped, tmp_path / mapped.name, lambda image: None)
    assert find_dataset(copy, task="segmentation").digest() == turned.digest()
    cv2.imwrite(str(min(copy.glob("masks/*"))), np.full_like(mask, 255))
    assert find_dataset(copy, task="segmentation").digest() != turned.digest()


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_formats_open(labelled, version, tmp_path):
    copy = changed(labelled, tmp_path / labelled.name, lambda image: None)
    source = json.loads((copy / "source.json").read_bytes())
    kept = ["path", "events_topic", "image_topic", "sensor", "time_unit"][: 3 + version]
    (copy / "source.json").write_text(
        json.dumps({k: source[k] for k in kept} | {"format": version})
    )
    assert find_dataset(copy).digest() == find_dataset(labelled).digest()


class Bands:
    """Stands in for DINOv2: a road below the middle, on which a pixel spans 5 cm."""

    classes = SURFACES

    def __init__(self, device, backbone):
        pass

    def __call__(self, pixels):
        road = np.indices(pixels.shape[:2])[0] >= len(pixels) // 2
        return np.uint8(road * SURFACES.index("road")), np.float32(np.where(road, 0.05, np.inf))


def test_a_separate_cameras_frames_are_labelled_and_read_again_as_aligned(
    drive, tmp_path, monkeypatch
):
    monkeypatch.setattr(map_teacher, "MapTeacher", Bands)
    np.savetxt(tmp_path / "h.txt", [[1, 0, 100], [0, 1, 0], [0, 0, 1]])
    options = [f"--backbone={tmp_path}", f"--frame-homography={tmp_path}/h.txt", "--focal-px=200"]
    options += ["--task=depth,segmentation", "--classes=ground=road+sidewalk", "--end=0.1"]
    assert main(["label", str(drive), str(tmp_path / "out"), *options]) == 0
    masks, depths = (find_dataset(tmp_path / "out", task=t) for t in ("segmentation", "depth"))
    places = [10, 200, 200], [200, 200, 50]  # sky, road, and where the frames do not reach
    assert masks.sequences[0].dense_label(0)[places].tolist() == [255, 0, 255]
    np.testing.assert_equal(depths.sequences[0].dense_label(0)[places], [np.inf, 10, np.nan])
    assert (masks.spec.classes, depths.spec.lens) == (("ground",), 200 / 346)
    frame = frames_of(masks.sequences[0].items(True, 0))[0]
    np.testing.assert_equal(
        frame.pixels[:, 100:], frames_of(open_recording(drive))[0].pixels[:, :-100]
    )


def test_a_teacher_that_cannot_be_downloaded_names_the_alternative(
    drive, tmp_path, monkeypatch, capsys
):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(teachers, "_HUB_TIMEOUT_S", 0.05)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        for task in "detection", "depth":
            assert main(["label", str(drive), str(tmp_path / "out"), f"--task={task}"]) == 1
            assert "--teacher nano" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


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
