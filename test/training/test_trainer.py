"""Whole runs, on each kind of data."""

import copy
import json

import numpy as np
import pytest
import torch
from dataset_writers import (
    LAYOUTS,
    edited_copy,
    gen1,
    label_recording,
    pictures_with_maps,
    tracking_dataset,
    white_cards,
)

from hmnet_ros.cli.main import main
from hmnet_ros.common.rng import Rng
from hmnet_ros.errors import RecordingError, SettingError, TrainingError
from hmnet_ros.inference import Tracker
from hmnet_ros.models.zoo import load_model
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.pretrained import MOBILENET
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.synthetic import SyntheticSampler
from hmnet_ros.training.trainer import Trainer

RECIPE = Recipe.of(iterations=22, batch=2, full_size_share=0.0)
SEGMENTER = RECIPE.replace(task="segmentation", iterations=3)


@pytest.fixture
def labelled(drive):
    return label_recording(drive)


def changed_by(run):
    before = {name: tensor.clone() for name, tensor in run.model.state_dict().items()}
    run.run()
    after = load_model(run.weights_path).state_dict()
    return {name for name in after if not torch.equal(after[name], before[name])}


def loss_on_fixed_scenes(run):
    """The mean loss of the same batches each time, so that only the weights can change it."""
    sampler = SyntheticSampler(run.recipe.replace(batch=4), copy.deepcopy(run.model))
    with torch.no_grad():
        batches = sampler.mini_epoch(0, Rng(0))[:3]
        losses = [batch.loss([job.run() for job in batch.jobs]) for batch in batches]
    return np.mean([float(sum(terms.values())) for terms in losses])


def test_a_killed_run_resumes_to_the_same_weights_and_learns(tmp_path):
    whole = Trainer(RECIPE, tmp_path / "whole", "cpu")
    untrained = loss_on_fixed_scenes(whole)
    whole.train_mini_epoch()
    (tmp_path / "resumed").mkdir()
    (tmp_path / "resumed/checkpoint.pt").write_bytes(
        (tmp_path / "whole/checkpoint.pt").read_bytes()
    )
    whole.run()
    resumed = Trainer(RECIPE, tmp_path / "resumed", "cpu", workers=2)  # which change no data
    assert 0 < resumed.iteration < RECIPE.optimisation.iterations
    resumed.run()

    weights = [load_model(run.weights_path).state_dict() for run in (whole, resumed)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert loss_on_fixed_scenes(whole) < untrained - 0.4  # it falls by about 1, from about 12
    with pytest.raises(SettingError, match="batch=2"):
        Trainer(RECIPE.replace(batch=4), tmp_path / "whole")


@pytest.mark.parametrize("fault", ["weights", "gradients"])
def test_a_diverged_run_fails_and_keeps_its_checkpoint(fault, tmp_path):
    (tmp_path / "data").mkdir()
    recipe = Recipe.of(dataset=str(gen1(tmp_path / "data")), batch=2, segment_steps=28, crop=0.3)
    run = Trainer(recipe.replace(iterations=2), tmp_path, "cpu")
    run.train_mini_epoch()
    saved, weight = (tmp_path / "checkpoint.pt").read_bytes(), run.model.head.neck.p1.conv.weight
    if fault == "weights":
        weight.data.fill_(torch.inf)
    else:
        weight.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(TrainingError, match="diverged"):
        run.run()
    assert (tmp_path / "checkpoint.pt").read_bytes() == saved
    assert not run.weights_path.exists()


def test_a_step_that_is_skipped_is_counted(tmp_path):
    run, factors = Trainer(RECIPE.replace(iterations=2), tmp_path, "cpu"), iter([torch.nan])
    run.model.head.neck.p1.conv.weight.register_hook(lambda gradient: gradient * next(factors, 1))
    assert run.train_mini_epoch()["skipped"] == 1


def test_stills_train_only_the_frame_detail_and_freezing_it_trains_only_the_rest(tmp_path):
    stills = Trainer(SEGMENTER.replace(stills=True), tmp_path / "stills", "cpu")
    of_stills = changed_by(stills)
    parts = {".".join(name.split(".")[:3]) for name in of_stills}
    assert parts == {"backbone.details.segmentation", "heads.segmentation.still"}
    recipe = SEGMENTER.replace(start_from=str(stills.weights_path), freeze_detail=True)
    of_streams = changed_by(Trainer(recipe, tmp_path / "streams", "cpu"))
    assert "heads.segmentation.from_detail.weight" in of_streams
    assert not of_streams & of_stills
    assert not create_model(recipe.replace(task="depth"), None).backbone.details


@pytest.mark.parametrize("task", ["segmentation", "depth"])
def test_a_head_learns_from_pictures_with_maps_and_the_other_heads_stay(task, tmp_path):
    recipe = Recipe.of(task=task, start_from="nano", keep_heads=True, batch=2, iterations=2)
    recipe = recipe.replace(dataset=str(pictures_with_maps(tmp_path)), generated_share=0.5)
    for stage, part in (
        ("stills", f"backbone.details.{task}."),
        ("freeze_detail", f"heads.{task}."),
    ):
        run = Trainer(recipe.replace(**{stage: True}, full_size_share=0.0), tmp_path / stage, "cpu")
        changed = changed_by(run)
        assert changed and all(name.startswith(part) for name in changed)
        assert len(load_model(run.weights_path).heads) == 3


def test_a_run_is_never_validated_on_the_pictures_that_it_trains_on(tmp_path):
    cards = white_cards(tmp_path)
    recipe = Recipe.of(variant="mobile", pretrained="", dataset=str(cards), validation=str(cards))
    Trainer(recipe, tmp_path / "split", "cpu")
    labels = cards / "annotations.json"
    labels.write_text(labels.read_text().replace('"val"', '"train"'))
    with pytest.raises(SettingError, match="the very pictures that this run trains on"):
        Trainer(recipe, tmp_path / "unsplit", "cpu")


def test_stills_train_the_encoder_and_streams_the_rest(tmp_path):
    cards = white_cards(tmp_path)
    recipe = Recipe.of(variant="mobile", pretrained="", dataset=str(cards), batch=4, iterations=40)
    recipe = recipe.replace(stills=True, generated_share=0.1, full_size_share=0.0)
    stills = Trainer(recipe, tmp_path / "stills", "cpu")
    first = {name: tensor.clone() for name, tensor in stills.model.state_dict().items()}
    rounds = [stills.train_mini_epoch() for _ in range(2)]
    assert rounds[1]["object"] < 0.9 * rounds[0]["object"]
    stills.run()
    recipe = recipe.replace(stills=False, freeze_detail=True, iterations=2)
    recipe = recipe.replace(start_from=str(stills.weights_path), pretrained=MOBILENET)
    streams = Trainer(recipe, tmp_path / "b", "cpu")
    streams.run()
    second, third = (load_model(run.weights_path).state_dict() for run in (stills, streams))
    assert streams.model.spec.classes == ("Card", "dog")
    for before, after, parts in (
        (first, second, {"backbone.encoder", "backbone.details", "auxiliary.weight"}),
        (second, third, {"backbone.memories", "backbone.event_write", "heads.detection"}),
    ):
        changed = {
            ".".join(k.split(".")[:2]) for k in after if not torch.equal(before[k], after[k])
        }
        assert changed & {"backbone.encoder", "backbone.memories"} <= parts <= changed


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
        Trainer(Recipe.of(dataset=str(edited_copy(labelled, change))), tmp_path)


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


@pytest.mark.parametrize("source", ["generated", "dataset"])
def test_training_learns_and_gives_a_tracker(source, tmp_path):
    data = [f"--dataset={tracking_dataset(tmp_path)[0]}"] if source == "dataset" else []
    run = tmp_path / "run"
    assert main(["train", str(run), "--task=tracking", "--iterations=50", "--batch=4", *data]) == 0
    first, second = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    assert second["focal"] + second["l1"] < first["focal"] + first["l1"]
    trained_on = Tracker(run / "model.safetensors", 64, 48, tuned=False).spec.trained_on
    assert trained_on == ("test" if data else "generated street scenes")
