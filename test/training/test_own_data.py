"""From an unlabelled recording to an adapted model."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from dataset_writers import LAYOUTS, edited_copy, label_recording
from support import random_events, run_all, same_results, stand_in

from hmnet_ros.cli.main import main
from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import find_dataset
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.errors import RecordingError, SettingError
from hmnet_ros.events import Events, Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.models.weights import save_weights
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.configs import CONFIGS, read_config
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.augmentation import AffineAugmentation
from hmnet_ros.training.samplers.synthetic_clips import SyntheticClip
from hmnet_ros.training.trainer import Trainer


@pytest.fixture
def labelled(drive):
    return label_recording(drive)


def weights(path):
    return torch.cat([p.detach().flatten() for p in load_model(path).parameters()])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["images"][0].update(width=640), "its events are of"),
        (lambda c: c["images"][0].update(file_name="frame_7.png"), "must hold a time"),
        (lambda c: c["annotations"][0].update(category_id=9), "unknown category 9"),
        (lambda c: c["annotations"][0].update(image_id=99), "unknown image 99"),
        (lambda c: c["annotations"][0].update(bbox=[9, 9, -4, 4]), "x, y, width and height"),
        (lambda c: [a.update(bbox=[0.1] * 4) for a in c["annotations"]], "fractions"),
        (lambda c: c["images"][1].update(id=1), "several images have the id"),
        (lambda c: c.pop("categories"), "lacks 'categories'"),
        (lambda c: [i.update(file_name=f"{i['id']:019}.png") for i in c["images"]], "lie outside"),
    ],
)
def test_labels_that_do_not_fit_are_refused_with_the_cause(labelled, change, cause, tmp_path):
    with pytest.raises(RecordingError, match=cause):
        Trainer(Recipe(dataset=str(edited_copy(labelled, change))), tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_augmentation_moves_events_pictures_and_boxes_alike(seed):
    framing = AffineAugmentation.draw(Rng(seed), (64, 48), (64, 48), [0.5, 1, 1.3, 2][seed % 4])
    mask = np.zeros((48, 64), np.uint8)
    mask[18:28, 24:38] = 1
    y, x = np.nonzero(mask)
    events = framing.events(Events(x * 0, x, y, x * 0), np.random.default_rng(0))
    labels = Labels(np.array([[24.0, 18, 38, 28]]), np.zeros(1, int), np.zeros(1, bool))
    (box,) = framing.labels(labels, 1).boxes.clip(0, [64, 48] * 2)
    y, x = np.nonzero(framing.picture(mask, 0))
    for xs, ys in (x, y), (events.x, events.y):
        np.testing.assert_allclose([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], box, atol=1)


def test_other_classes_keep_the_weights_of_those_that_stay(labelled):
    def rename(coco):
        coco["categories"] = [{"id": i, "name": n} for i, n in enumerate(["pedestrian", "a", "b"])]

    model = create_model(Recipe(start_from="det-nano"), find_dataset(edited_copy(labelled, rename)))
    assert model.spec.classes == ("pedestrian", "a", "b")
    ours, theirs = (m.backbone.detail.cls_pred.weight for m in (model, load_model("det-nano")))
    assert torch.equal(ours[0], theirs[1])


def test_a_class_in_capitals_is_the_same_class(labelled, capsys):
    capitals = edited_copy(
        labelled, lambda coco: [c.update(name=c["name"].title()) for c in coco["categories"]]
    )
    for folder in (labelled, capitals):
        assert main(["eval", "--model=det-nano", f"--dataset={folder}"]) == 0
    lines = capsys.readouterr().out.lower().splitlines()
    assert lines[: len(lines) // 2] == lines[len(lines) // 2 :]
    model = create_model(Recipe(start_from="det-nano"), find_dataset(capitals))
    assert model.spec.classes == load_model("det-nano").spec.classes


def test_renumbered_labels_resume_to_the_same_model_and_changed_ones_are_refused(
    labelled, tmp_path
):
    def swap(coco):
        for each in coco["categories"]:
            each["id"] = 9 - each["id"]
        for each in coco["annotations"]:
            each["category_id"] = 9 - each["category_id"]

    def train(name, change, iterations):
        recipe = {
            "dataset": str(edited_copy(labelled, change)),
            "batch": 2,
            "segment_steps": 28,
            "crop": 0.5,
        }
        recipe |= {"start_from": "det-nano", "iterations": iterations}
        return Trainer(Recipe(**recipe), tmp_path / name, "cpu")

    train("whole", lambda _: None, 2).run()
    train("resumed", lambda _: None, 2).train_round()
    train("resumed", swap, 2).run()
    whole, resumed = (tmp_path / name / "model.safetensors" for name in ("whole", "resumed"))
    assert load_model(resumed).spec.classes == ("car", "pedestrian", "rider")
    assert torch.equal(weights(whole), weights(resumed))
    with pytest.raises(SettingError, match="have changed"):
        train("resumed", lambda coco: coco["annotations"].pop(), 2)


def test_adapting_keeps_generated_objects_in_view_whatever_the_classes():
    assert read_config("adapt")["generated_share"] > 0
    clip = SyntheticClip.of(SceneGenerator(Textures()).generate(1, rig="drive"), Rng(0), steps=2)
    cars, ours = clip.class_ids == 0, clip.in_classes(["forklift", "Car"])
    assert cars.any() and not cars.all()
    assert (ours.class_ids[cars] == 1).all()
    assert np.array_equal(ours.visible[:, cars], clip.visible[:, cars])
    assert (ours.visible[:, ~cars] < 0.5).all()


def test_an_added_image_branch_changes_no_output_at_first_and_can_learn(tmp_path):
    torch.save(stand_in("det_B3"), plain := tmp_path / "gen1_hmnet_B3.pth")
    model = create_model(Recipe(start_from=str(plain), add_frames=True), None)
    save_weights(model, fused := tmp_path / "fused.safetensors")
    items = [Frame(0, np.full((48, 64, 3), 200, np.uint8)), random_events(0, 130)]
    perceivers = [
        Perceiver(path, 64, 48, tuned=False, score_threshold=0.001) for path in (plain, fused)
    ]
    before, after = (run_all(perceiver, items) for perceiver in perceivers)
    assert len(before[0].boxes)
    assert perceivers[1].counters.frames_used == 1
    assert same_results(before, after)
    write = model.backbone.image_write
    write(torch.randn(1, 3, 4, 256), torch.randn(1, 48, 64, 3)).square().sum().backward()
    assert write.attention.proj.weight.grad.any()


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_recipe_trains_on_its_dataset_and_validates(name, tmp_path, capsys):
    (tmp_path / "data").mkdir()
    data = LAYOUTS[name](tmp_path / "data")
    options = [f"--config={name}", f"--dataset={data}", f"--validation={data}", "--variant=nano"]
    options += ["--start-from=", "--iterations=2", "--batch=2", "--precision=float32"]
    assert main(["train", str(tmp_path / "run"), *options, "--segment-steps=28"]) == 0
    assert "iteration 2: " in capsys.readouterr().out
    first, *_ = map(json.loads, (tmp_path / "run/log.jsonl").read_text().splitlines())
    assert len(first) >= 4
    assert any((tmp_path / "run/tensorboard").iterdir())
    assert load_model(tmp_path / "run/model.safetensors").spec.sensor[0] >= 256


@pytest.mark.parametrize("data", ["labels", "generated"])
def test_two_processes_reach_the_weights_of_one(data, labelled, tmp_path):
    options = ["--config=adapt", "--iterations=3", "--optimiser=adamw", "--device=cpu"]
    options += [f"--dataset={labelled}", "--segment-steps=28"] if data == "labels" else []
    assert main(["train", str(tmp_path / "one"), *options]) == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command = [
        *torchrun,
        "--master-addr=127.0.0.1",
        "-m",
        "hmnet_ros.cli",
        "train",
        tmp_path / "two",
    ]
    subprocess.run(
        [*command, *options], check=True, timeout=240, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    one, two = (weights(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    ratio = (two - one).norm() / (one - weights("det-nano")).norm()
    print(f"they differ by {ratio:.1e} of what they learned")
    assert ratio < 0.02
    # Adam would hide a wrong factor on the gradients, but not in its own averages of them.
    saved = (
        torch.load(tmp_path / name / "checkpoint.pt")["optimiser"][0] for name in ("one", "two")
    )
    one, two = (torch.cat([p["exp_avg"].flatten() for p in s["state"].values()]) for s in saved)
    print(f"their gradients differ by {(two - one).norm() / one.norm():.1e}")
    assert (two - one).norm() < 0.002 * one.norm()


@pytest.mark.parametrize("name", CONFIGS)
def test_the_shipped_configs_are_valid(name):
    assert Recipe(**read_config(name)) != Recipe()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_read_as_people_save_it(encoding, tmp_path):
    text = "# Zürich\r\n\r\nlearning-rate : 2e-4 \r\nfreeze_norm: True\r\ndataset: 007\r\n\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    expected = {"learning_rate": 2e-4, "freeze_norm": True, "dataset": "007"}
    assert read_config(str(tmp_path / "a.yaml")) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("batch = 4", "must hold lines such as"),
        ("bacth: 4", "did you mean batch"),
        ("batch: 4\nbatch: 8", "line 2: batch must have one value"),
        ("learning_rate: 0,001", "line 1: learning_rate must be a number"),
        ("batch: [4", "is not YAML"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(text, cause, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SettingError, match=cause):
        read_config(str(tmp_path / "a.yaml"))
