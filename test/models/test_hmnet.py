from dataclasses import replace

import numpy as np
import pytest
import torch
from support import random_events

from hmnet_ros.events import STEP_NS
from hmnet_ros.inference.backends.cpu import compile_attention
from hmnet_ros.models.hmnet import VARIANTS, HMNet, Images, ModelSpec, batch_tokens, tokenise

GRID = (6, 8)
PIXELS = torch.randn(2, 48, 64, 1, generator=torch.Generator().manual_seed(0))


def nano():
    torch.manual_seed(0)
    return HMNet(ModelSpec(VARIANTS["nano"], ("a", "b"), (64, 48), "nothing")).eval()


def detailed():
    torch.manual_seed(0)
    sizes = replace(VARIANTS["nano"], detail=16)
    model = HMNet(ModelSpec(sizes, ("a", "b"), (64, 48), "nothing", "segmentation"))
    model.head.from_detail.reset_parameters()
    return model.eval()


def outputs(model, members, z3_delay=0, steps=20):
    """Lane 0 has frames. Lane 1 has none, and no events in every fourth step."""
    state, raws = model.backbone.initial_state(len(members), GRID, z3_delay), []
    for step in range(steps):
        windows = [
            random_events(0, 5, seed=2 * step + member)[: 0 if member and step % 4 == 0 else None]
            for member in members
        ]
        tokens = batch_tokens([tokenise(w, 0, STEP_NS, 8, GRID[1]) for w in windows], 48, "cpu")
        images = Images(PIXELS[:1], torch.tensor([members.index(0)])) if 0 in members else None
        model.backbone.step(state, tokens, images)
        if step >= 9:
            raws.append(model(state))
    return torch.stack(raws, 1)


@torch.no_grad()
@pytest.mark.parametrize("build", [nano, detailed])
def test_a_batch_equals_its_streams_run_alone(build):
    model = build()
    alone = torch.cat([outputs(model, [1]), outputs(model, [0])])
    torch.testing.assert_close(outputs(model, [1, 0]), alone, atol=1e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize(
    ("build", "delay"), [(nano, 1), (nano, 4), (nano, 7), (detailed, 1), (detailed, 4)]
)
def test_putting_off_z3_changes_no_output(build, delay):
    model = build()
    assert torch.equal(outputs(model, [0], delay, 30), outputs(model, [0], 0, 30))


@torch.no_grad()
def test_a_frames_detail_shows_for_one_cycle():
    backbone, shown = detailed().backbone, []
    state, nothing = backbone.initial_state(1, GRID), np.zeros(0, np.int32)
    for step in range(40):
        images = Images(PIXELS[:1]) if step == 10 else None
        backbone.step(state, batch_tokens([(nothing, nothing)], 48, "cpu"), images)
        if step >= 9 and backbone.readouts(state, "segmentation")[-1].any():
            shown.append(step)
    assert shown == list(range(15, 24))


def test_what_had_a_gradient_needs_one_after_a_cut_in_any_phase():
    """torch's group norm crashes in backward if its input needs none."""
    backbone, nothing = nano().backbone, np.zeros(0, np.int32)
    state = backbone.initial_state(1, GRID, z3_delay=4)
    for _ in range(20):
        backbone.step(state, batch_tokens([(nothing, nothing)], 48, "cpu"))
        state.detach()
        assert all(tensor.is_leaf and tensor.requires_grad for tensor in state.tensors.values())


def test_every_weight_gets_a_gradient_and_the_compiled_attention_gives_the_same():
    plain, compiled = nano(), nano()
    compile_attention(compiled)
    for model in (plain, compiled):
        outputs(model, [0, 1], steps=22).square().mean().backward()
    for (name, a), b in zip(plain.named_parameters(), compiled.parameters(), strict=True):
        assert a.grad.any(), name
        torch.testing.assert_close(b.grad, a.grad, atol=1e-5, rtol=1e-2, msg=name)


def test_a_widened_window_stretches_the_time_bins():
    events = random_events(0, 10)
    _, kind = tokenise(events, 0, 2 * STEP_NS, 8, 8)
    assert np.array_equal(kind // 128, events.t_ns // 100_000)
