"""Training with ordinary pictures."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from dataset_writers import white_cards

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import find_dataset
from hmnet_ros.errors import ModelError
from hmnet_ros.models.hmnet.encoder import ImageEncoder
from hmnet_ros.models.weights import renamed
from hmnet_ros.models.zoo import load_model
from hmnet_ros.training.pretrained import load_pretrained
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.collages import CollageGenerator
from hmnet_ros.training.trainer import Trainer


@pytest.fixture
def cards(tmp_path):
    return white_cards(tmp_path)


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
