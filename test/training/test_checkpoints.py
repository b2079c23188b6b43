"""Resuming a run, from checkpoints of every format."""

import pytest
import torch
from dataset_writers import edited_copy, label_recording

from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.models.weights import renamed, save_weights
from hmnet_ros.models.zoo import load_model
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.trainer import Trainer

RECIPE = Recipe.of(iterations=1, batch=2, full_size_share=0.0)
SEGMENTER = RECIPE.replace(task="segmentation")


@pytest.fixture
def labelled(drive):
    return label_recording(drive)


def weights(path):
    return torch.cat([p.detach().flatten() for p in load_model(path).parameters()])


def with_old_names(saved):
    """Up to format 3, a model had one head."""
    renames = (r"^heads\.\w+", "head"), (r"^backbone\.details\.\w+", "backbone.detail")
    return saved | {"model": {renamed(name, renames): t for name, t in saved["model"].items()}}


def trains_on(run):
    """Whether the rest of the run changes the weights."""
    before = torch.cat([p.detach().flatten() for p in run.model.parameters()])
    run.run()
    return not torch.equal(weights(run.weights_path), before)


def test_a_run_of_format_1_resumes_after_its_start_has_gained_width_and_detail(tmp_path):
    recipe = SEGMENTER.replace(start_from=str(start := tmp_path / "start.safetensors"))
    save_weights(create_model(SEGMENTER, None), start)
    (run := Trainer(recipe, tmp_path / "run", "cpu")).run()
    saved = torch.load(path := tmp_path / "run/checkpoint.pt")
    del saved["recipe"]["stills"], saved["recipe"]["freeze_detail"], saved["specs"], saved["labels"]
    for optimiser in saved["optimiser"]:  # no scheduler had marked them
        for group in optimiser["param_groups"]:
            del group["initial_lr"]
    torch.save(with_old_names(saved) | {"format": 1}, path)
    run.weights_path.unlink()
    save_weights(create_model(SEGMENTER.replace(readout=48, stills=True), None), start)

    resumed = Trainer(recipe.replace(iterations=2), tmp_path / "run", "cpu")
    assert (resumed.iteration, resumed.model.spec) == (1, run.model.spec)
    torch.testing.assert_close(resumed.model.state_dict(), run.model.state_dict(), rtol=0, atol=0)
    assert trains_on(resumed)
    with pytest.raises(SettingError, match="stills=False"):
        Trainer(recipe.replace(stills=True), tmp_path / "run")


def test_a_run_of_format_3_resumes(tmp_path):
    (run := Trainer(RECIPE, tmp_path, "cpu")).run()
    saved = with_old_names(torch.load(path := tmp_path / "checkpoint.pt"))
    del saved["recipe"]["keep_heads"], saved["specs"][0]["architecture"]["decoder"]
    (saved["spec"],) = saved.pop("specs")
    torch.save(saved | {"format": 3}, path)
    assert trains_on(Trainer(RECIPE.replace(iterations=2), tmp_path, "cpu"))
    assert load_model(run.weights_path).spec == run.model.spec


def test_a_run_of_format_2_resumes_although_its_start_is_another_model_now(tmp_path):
    recipe = RECIPE.replace(task="depth")
    (run := Trainer(recipe, tmp_path, "cpu")).run()
    saved = torch.load(path := tmp_path / "checkpoint.pt")
    del saved["recipe"]["pretrained"], saved["recipe"]["classes"], saved["specs"], saved["labels"]
    saved["recipe"]["start_from"] = "depth-nano"
    torch.save(with_old_names(saved) | {"format": 2}, path)
    run.weights_path.unlink()
    resumed = Trainer(recipe.replace(start_from="depth-nano", iterations=2), tmp_path, "cpu")
    assert resumed.model.spec.depth_range_m == (2, 80)
    torch.testing.assert_close(resumed.model.state_dict(), run.model.state_dict(), rtol=0, atol=0)
    assert trains_on(resumed)


def test_a_run_resumes_although_one_of_its_settings_does_not_apply(tmp_path):
    recipe = RECIPE.replace(task="segmentation", stills=True, zoom=2)
    Trainer(recipe, tmp_path, "cpu", preset=["zoom"]).run()
    assert Trainer(recipe, tmp_path, "cpu").iteration == 1


def test_a_run_resumes_without_the_model_that_it_started_from(tmp_path):
    recipe = RECIPE.replace(start_from=str(start := tmp_path / "a.safetensors"))
    save_weights(create_model(RECIPE.replace(readout=48), None), start)
    (run := Trainer(recipe, tmp_path / "run", "cpu")).run()
    start.unlink()
    run.weights_path.unlink()
    assert Trainer(recipe, tmp_path / "run", "cpu").model.spec == run.model.spec


def test_a_damaged_checkpoint_is_named_and_kept(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"junk")
    with pytest.raises(ModelError, match=r"checkpoint\.pt is damaged"):
        Trainer(RECIPE, tmp_path)
    assert (tmp_path / "checkpoint.pt").read_bytes() == b"junk"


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
        return Trainer(Recipe.of(**recipe), tmp_path / name, "cpu")

    train("whole", lambda _: None, 2).run()
    train("resumed", lambda _: None, 2).train_mini_epoch()
    train("resumed", swap, 2).run()
    whole, resumed = (tmp_path / name / "model.safetensors" for name in ("whole", "resumed"))
    assert load_model(resumed).spec.classes == ("car", "pedestrian", "rider")
    assert torch.equal(weights(whole), weights(resumed))
    with pytest.raises(SettingError, match="have changed"):
        train("resumed", lambda coco: coco["annotations"].pop(), 2)
