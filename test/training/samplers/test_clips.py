import numpy as np
from support import random_events

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import LabelledSequence
from hmnet_ros.events import MS, Frame
from hmnet_ros.models.hmnet import VARIANTS, ModelSpec
from hmnet_ros.training.recipe import Recipe
from hmnet_ros.training.samplers.augmentation import AffineAugmentation
from hmnet_ros.training.samplers.clips import Clip


def test_z3_gets_the_newest_frame_before_the_end_of_its_step():
    stamps_ms = [-1, 2, 9, 10, 54, 55, 120]
    frames = [Frame(t * MS, np.zeros((48, 64), np.uint8)) for t in stamps_ms]
    items = [*frames, random_events(0, 200)]
    sequence = LabelledSequence("a", (64, 48), 0, lambda *_: items, np.empty(0, np.int64), int)
    spec = ModelSpec(VARIANTS["nano"], ("car",), (64, 48), "nothing")
    unchanged = AffineAugmentation((64, 48), 1.0, (0, 0), False)
    clip = Clip(sequence, 0, unchanged, spec, Recipe.of(share_without_frames=0), Rng(0))
    given = {step: clip.advance().frame for step in range(40)}
    chosen = {step: frame.t_ns // MS for step, frame in given.items() if frame}
    assert chosen == {1: 9, 10: 54, 19: 55, 28: 120}
