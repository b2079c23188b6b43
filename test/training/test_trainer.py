import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from hmnet_ros.common.rng import Rng
from hmnet_ros.errors import ModelError, SettingError, TrainingError
from hmnet_ros.models.weights import save_weights
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.synthetic import SyntheticSampler
from hmnet_ros.training.samplers.synthetic_clips import CLIP_STEPS, SyntheticClip, SyntheticSequence
from hmnet_ros.training.trainer import Trainer

RECIPE = Recipe(iterations=22, batch=2, full_size_share=0.0)
SEGMENTER = replace(RECIPE, task="segmentation", iterations=4)


def changed_by(run):
    before = {name: tensor.clone() for name, tensor in run.model.state_dict().items()}
    run.run()
    after = load_model(run.weights_path).state_dict()
    return {name for name in after if not torch.equal(after[name], before[name])}


def loss_on_fixed_scenes(run):
    """Of the same batches each time, so that only the weights can change it."""
    sampler = SyntheticSampler(replace(run.recipe, batch=4), copy.deepcopy(run.model))
    with torch.no_grad():
        return np.mean([float(sum(terms.values())) for terms in sampler.round(0, Rng(0))])


def test_a_killed_run_resumes_to_the_same_weights_and_learns(tmp_path):
    whole = Trainer(RECIPE, tmp_path / "whole", "cpu")
    untrained = loss_on_fixed_scenes(whole)
    whole.train_round()
    (tmp_path / "resumed").mkdir()
    (tmp_path / "resumed/checkpoint.pt").write_bytes(
        (tmp_path / "whole/checkpoint.pt").read_bytes()
    )
    whole.run()
    resumed = Trainer(RECIPE, tmp_path / "resumed", "cpu")
    assert 0 < resumed.iteration < RECIPE.iterations
    resumed.run()

    weights = [load_model(run.weights_path).state_dict() for run in (whole, resumed)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert loss_on_fixed_scenes(whole) < untrained - 0.4  # it falls by about 1, from about 12
    with pytest.raises(SettingError, match="batch=2"):
        Trainer(replace(RECIPE, batch=4), tmp_path / "whole")


def test_a_run_of_format_1_resumes_after_its_start_has_gained_width_and_detail(tmp_path):
    recipe = replace(SEGMENTER, start_from=str(start := tmp_path / "start.safetensors"))
    save_weights(create_model(SEGMENTER, None), start)
    (run := Trainer(recipe, tmp_path / "run", "cpu")).run()
    saved = torch.load(path := tmp_path / "run/checkpoint.pt")
    del saved["recipe"]["stills"], saved["recipe"]["freeze_detail"], saved["spec"], saved["labels"]
    torch.save(saved | {"format": 1}, path)
    run.weights_path.unlink()
    save_weights(create_model(replace(SEGMENTER, readout=48, stills=True), None), start)

    resumed = Trainer(replace(recipe, iterations=6), tmp_path / "run", "cpu")
    assert (resumed.iteration, resumed.model.spec) == (4, run.model.spec)
    torch.testing.assert_close(resumed.model.state_dict(), run.model.state_dict(), rtol=0, atol=0)
    assert changed_by(resumed)
    with pytest.raises(SettingError, match="stills=False"):
        Trainer(replace(recipe, stills=True), tmp_path / "run")


def test_a_run_of_format_2_resumes_although_det_nano_has_another_architecture_now(tmp_path):
    recipe = replace(RECIPE, iterations=2)
    (run := Trainer(recipe, tmp_path, "cpu")).run()
    saved = torch.load(path := tmp_path / "checkpoint.pt")
    del saved["recipe"]["pretrained"], saved["recipe"]["classes"], saved["spec"], saved["labels"]
    saved["recipe"]["start_from"] = "det-nano"
    torch.save(saved | {"format": 2}, path)
    run.weights_path.unlink()
    resumed = Trainer(replace(recipe, start_from="det-nano", iterations=3), tmp_path, "cpu")
    torch.testing.assert_close(resumed.model.state_dict(), run.model.state_dict(), rtol=0, atol=0)
    assert changed_by(resumed)


def test_a_run_resumes_without_the_model_that_it_started_from(tmp_path):
    recipe = replace(RECIPE, iterations=1, start_from=str(start := tmp_path / "a.safetensors"))
    save_weights(create_model(replace(RECIPE, readout=48), None), start)
    (run := Trainer(recipe, tmp_path / "run", "cpu")).run()
    start.unlink()
    run.weights_path.unlink()
    assert Trainer(recipe, tmp_path / "run", "cpu").model.spec == run.model.spec


@pytest.mark.parametrize("fault", ["weights", "gradients"])
def test_a_diverged_run_fails_and_keeps_its_checkpoint(fault, tmp_path):
    run = Trainer(RECIPE, tmp_path, "cpu")
    run.train_round()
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
    run, factors = Trainer(RECIPE, tmp_path, "cpu"), iter([torch.nan])
    run.model.head.neck.p1.conv.weight.register_hook(lambda gradient: gradient * next(factors, 1))
    assert run.train_round()["skipped"] == 1


def test_fine_tuning_keeps_the_lens_of_a_depth_model_unless_given_another():
    recipe = Recipe(task="depth", start_from="depth-nano")
    assert create_model(recipe, None).spec.lens == 0.75
    assert create_model(replace(recipe, lens=1.2), None).spec.lens == 1.2
    camera = recipe.scenes(0.75)(0).camera
    assert camera.focal == 0.75 * camera.width


def test_stills_train_only_the_frame_detail_and_freezing_it_trains_only_the_rest(tmp_path):
    stills = Trainer(replace(SEGMENTER, stills=True), tmp_path / "stills", "cpu")
    of_stills = changed_by(stills)
    assert {".".join(name.split(".")[:2]) for name in of_stills} == {
        "backbone.detail",
        "head.still",
    }
    recipe = replace(SEGMENTER, start_from=str(stills.weights_path), freeze_detail=True)
    of_streams = changed_by(Trainer(recipe, tmp_path / "streams", "cpu"))
    assert "head.from_detail.weight" in of_streams
    assert not of_streams & of_stills
    assert create_model(replace(recipe, task="depth"), None).backbone.detail is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task": "depth"}, "task segmentation"),
        ({"task": "detection"}, "variant mobile"),
        ({"variant": "B3"}, "takes frames"),
    ],
)
def test_stills_need_a_segmenter_that_takes_frames(changes, cause):
    with pytest.raises(SettingError, match=cause):
        create_model(replace(SEGMENTER, stills=True, **changes), None)


def test_a_damaged_checkpoint_is_named_and_kept(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"junk")
    with pytest.raises(ModelError, match=r"checkpoint\.pt is damaged"):
        Trainer(RECIPE, tmp_path)
    assert (tmp_path / "checkpoint.pt").read_bytes() == b"junk"


def test_labels_follow_the_events_when_a_clip_is_mirrored_or_played_back():
    clip = SyntheticClip.of(SceneGenerator(Textures()).generate(3, rig="elevated"), Rng(0))
    mirrored, backwards = clip.mirrored(), clip.backwards()
    assert np.array_equal(mirrored.events.x, 345 - clip.events.x)
    assert np.allclose(mirrored.boxes[..., 0], 346 - clip.boxes[..., 2])
    assert np.array_equal(backwards.events.p, 1 - clip.events.p[::-1])

    stream, boxes = SyntheticSequence(clip, load_model("det-nano").spec, Rng(1), 0.4), []
    for _ in range(CLIP_STEPS + 10):
        stream.advance()
        boxes.append(stream.labels().boxes)
    assert len(boxes[-1])
    assert np.allclose(boxes[CLIP_STEPS - 11], boxes[CLIP_STEPS + 9])


def test_a_head_of_another_width_starts_afresh_on_the_same_memories():
    donor, wider = (
        load_model("depth-nano"),
        create_model(Recipe(task="depth", start_from="depth-nano", readout=48), None),
    )
    ours, theirs = wider.state_dict(), donor.state_dict()
    changed = {name for name in ours if not torch.equal(ours[name], theirs[name])}
    assert wider.spec.architecture.readout == 48
    assert changed and all(name.startswith("head.") or ".readout." in name for name in changed)
    with pytest.raises(SettingError, match="multiple of 16"):
        create_model(Recipe(readout=50), None)
