import numpy as np
import pytest
import safetensors.torch
import torch
from dataset_writers import edited_copy, label_recording
from support import random_events, run_all, same_results, stand_in

from hmnet_ros.cli.main import main
from hmnet_ros.datasets import find_dataset
from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.events import Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.models.hmnet.encoder import ImageEncoder
from hmnet_ros.models.weights import renamed, save_weights
from hmnet_ros.models.zoo import load_model
from hmnet_ros.training.create_model import create_model
from hmnet_ros.training.pretrained import load_pretrained
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.sources import scene_generator
from hmnet_ros.training.samplers.synthetic_clips import for_lens

SEGMENTER = Recipe.of(task="segmentation")


@pytest.fixture
def labelled(drive):
    return label_recording(drive)


def test_depth_is_taught_for_the_models_lens_whatever_the_scenes():
    recipe = Recipe.of(task="depth", start_from="nano")
    spec = create_model(recipe.replace(lens=1.2), None).spec
    assert spec.lens == 0.75
    scenes = scene_generator(recipe.scenes, has_lens=True)
    lenses = [scenes(seed).camera.focal / 346 for seed in range(30)]
    assert min(lenses) < 0.6 and max(lenses) > 1.4
    assert for_lens(np.float32(20), spec, scenes(0, lens=1.5)) == 10


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task": "depth"}, "variant mobile"),
        ({"task": "detection"}, "variant mobile"),
        ({"variant": "B3"}, "takes frames"),
    ],
)
def test_stills_need_a_segmenter_that_takes_frames(changes, cause):
    with pytest.raises(SettingError, match=cause):
        create_model(SEGMENTER.replace(stills=True, **changes), None)


def test_a_head_of_another_width_starts_afresh_on_the_same_memories():
    donor, wider = (
        load_model("depth-nano"),
        create_model(Recipe.of(task="depth", start_from="depth-nano", readout=48), None),
    )
    ours, theirs = wider.state_dict(), donor.state_dict()
    changed = {name for name in ours if not torch.equal(ours[name], theirs[name])}
    assert wider.spec.architecture.readout == 48
    assert changed and all(name.startswith("heads.") or ".readout." in name for name in changed)
    with pytest.raises(SettingError, match="multiple of 16"):
        create_model(Recipe.of(readout=50), None)


def test_other_classes_keep_the_weights_of_those_that_stay(labelled):
    def rename(coco):
        coco["categories"] = [{"id": i, "name": n} for i, n in enumerate(["pedestrian", "a", "b"])]

    model = create_model(
        Recipe.of(start_from="det-nano"), find_dataset(edited_copy(labelled, rename))
    )
    assert model.spec.classes == ("pedestrian", "a", "b")
    ours, theirs = (
        m.backbone.details.detection.cls_pred.weight for m in (model, load_model("det-nano"))
    )
    assert torch.equal(ours[0], theirs[1])


def test_a_class_in_capitals_is_the_same_class(labelled, capsys):
    capitals = edited_copy(
        labelled, lambda coco: [c.update(name=c["name"].title()) for c in coco["categories"]]
    )
    for folder in (labelled, capitals):
        assert main(["eval", "--model=det-nano", f"--dataset={folder}"]) == 0
    lines = capsys.readouterr().out.lower().splitlines()
    assert lines[: len(lines) // 2] == lines[len(lines) // 2 :]
    model = create_model(Recipe.of(start_from="det-nano"), find_dataset(capitals))
    assert model.spec.classes == load_model("det-nano").spec.classes


def test_an_added_image_branch_changes_no_output_at_first_and_can_learn(tmp_path):
    torch.save(stand_in("det_B3"), plain := tmp_path / "gen1_hmnet_B3.pth")
    model = create_model(Recipe.of(start_from=str(plain), add_frames=True), None)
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


def test_the_pretrained_encoder_is_read_in_timms_layout(tmp_path):
    theirs, ours = ImageEncoder(48), ImageEncoder(48)
    renames = (
        (r"^stem\.blocks", "blocks.0"),
        ("^fine", "blocks.1"),
        (r"^(blocks.*)\.bn\.", r"\1.bn1."),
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
    for part in ("stem.frame", "stem.blocks", "fine", "middle", "coarse"):
        torch.testing.assert_close(*(m.get_submodule(part).state_dict() for m in (ours, theirs)))
    path.write_bytes(b"junk")
    with pytest.raises(ModelError, match="--start-from det-nano"):
        load_pretrained(ours, str(path))
