from dataclasses import replace

import numpy as np

from hmnet_ros.common.rng import Rng
from hmnet_ros.models.zoo import load_model
from hmnet_ros.simulation.world.generator import SceneGenerator
from hmnet_ros.simulation.world.textures import Textures
from hmnet_ros.training.configs import read_config
from hmnet_ros.training.samplers.synthetic_clips import CLIP_STEPS, SyntheticClip, SyntheticSequence


def test_labels_follow_the_events_when_a_clip_is_mirrored_or_played_back():
    clip = SyntheticClip.of(SceneGenerator(Textures()).generate(3, rig="elevated"), Rng(0))
    mirrored, backwards = clip.mirrored(), clip.backwards()
    assert np.array_equal(mirrored.events.x, 345 - clip.events.x)
    assert np.allclose(mirrored.boxes[..., 0], 346 - clip.boxes[..., 2])
    assert np.array_equal(backwards.events.p, 1 - clip.events.p[::-1])

    stream, boxes = SyntheticSequence(clip, load_model("det-nano").spec, Rng(1), 0.4), []
    for _ in range(CLIP_STEPS + 10):
        stream.advance()
        boxes.append(stream.label().boxes)
    assert len(boxes[-1])
    assert np.allclose(boxes[CLIP_STEPS - 11], boxes[CLIP_STEPS + 9])


def test_adapting_keeps_generated_objects_in_view_whatever_the_classes():
    assert read_config("adapt")["generated_share"] > 0
    scene = SceneGenerator(Textures()).generate(1, rig="drive")
    clip, spec = SyntheticClip.of(scene, Rng(0), steps=2), load_model("det-nano").spec
    cars, ours = (
        clip.class_ids == 0,
        clip.for_model(replace(spec, classes=("forklift", "Car")), scene),
    )
    assert cars.any() and not cars.all()
    assert (ours.class_ids[cars] == 1).all()
    assert np.array_equal(ours.visible[:, cars], clip.visible[:, cars])
    assert (ours.visible[:, ~cars] < 0.5).all()
