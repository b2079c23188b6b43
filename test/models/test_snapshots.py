"""The parts by which a MobileNet's view of one instant is carried to the present."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support import random_events, run_all
from torch import nn

from hmnet_ros.events import MS, STEP_NS, Events, Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.backends.depthwise import CompiledDepthwise
from hmnet_ros.inference.detections import BoxDecoder
from hmnet_ros.inference.multi_object_tracker import MultiObjectTracker
from hmnet_ros.models.hmnet import (
    VARIANTS,
    Z3_DELAY_STEPS,
    HMNet,
    InputStream,
    ModelSpec,
    batch_inputs,
)
from hmnet_ros.models.hmnet.detection import anchors, decode_boxes
from hmnet_ros.models.hmnet.inputs.flow import origins
from hmnet_ros.models.hmnet.inputs.snapshot import advance_surface, blank_surface, is_clear
from hmnet_ros.models.weights import save_weights
from hmnet_ros.simulation.collage import similarity, warp
from hmnet_ros.simulation.sensor import EventSimulator, SensorParams

SIZE = (160, 120)
SPEC = ModelSpec(VARIANTS["mobile"], ("a", "b"), SIZE, "nothing")
GROUND = cv2.resize(
    np.random.default_rng(0).uniform(0.05, 1, (40, 50)).astype("f"), (300, 240), interpolation=0
)
CLEAR = (255 * GROUND[:120, :160]).astype(np.uint8)


def inputs_of(windows, frames):
    """Each step's input, given the frames by the step at which they are offered."""
    model = HMNet(SPEC).eval()
    state = model.backbone.initial_state(1, SPEC.architecture.grid(*SIZE), Z3_DELAY_STEPS)
    stream = InputStream(SPEC, SIZE)
    for state.step, events in enumerate(windows):
        start_ns = state.step * STEP_NS
        yield stream.step(state, events, start_ns, start_ns + STEP_NS, frames.get(state.step))


def panning(velocity, steps):
    def view(step):
        shift = np.multiply(velocity, step * 0.005) - 60
        return SensorParams().focus(warp(GROUND, similarity(1, 0, (0, 0), shift), SIZE, 0))

    sensor = EventSimulator(view(0), SensorParams(), np.random.default_rng(0))
    return [sensor.advance(view(step), step * STEP_NS) for step in range(1, steps + 1)]


@pytest.mark.parametrize("velocity", [(150, 0), (-60, 90), (0, -25)])
def test_motion_counts_from_the_time_of_the_frame_that_is_shown(velocity):
    *_, last = inputs_of(panning(velocity, 36), {19: Frame(80 * MS, CLEAR)})
    displacement_px = 8 * last.motion[1][3:-3, 3:-3, 2:4]
    assert np.abs(displacement_px - np.multiply(velocity, 0.1)).mean() < 1.5


def test_noise_moves_nothing():
    windows = [random_events(5 * i, 5 * i + 5, 10, SIZE, seed=i) for i in range(36)]
    *_, last = inputs_of(windows, {19: Frame(80 * MS, CLEAR)})
    assert np.abs(8 * last.motion[1][..., 2:4]).mean() < 1


def test_a_frame_holds_for_five_cycles_and_then_gives_way_to_the_events():
    steps = list(inputs_of(panning((50, 0), 80), {10: Frame(45 * MS, CLEAR)}))
    taken = {i: step for i, step in enumerate(steps) if step.pixels is not None}
    assert list(taken) == [5, 14, 68, 77]
    assert [bool(step.pixels.any()) for step in taken.values()] == [False, True, False, False]
    assert [bool(step.surface.any()) for step in taken.values()] == [True, False, True, True]


@pytest.mark.parametrize(
    "frame",
    [CLEAR // 30, cv2.multiply(CLEAR, 6), cv2.blur(CLEAR, (25, 1)), CLEAR[:3, :1]],
    ids=["dark", "blinded", "blurred", "tiny"],
)
def test_a_poor_frame_is_told_from_a_clear_one(frame):
    assert is_clear(CLEAR)
    assert not is_clear(frame)


def test_beside_a_black_frame_the_encoder_reads_the_newest_events():
    windows = panning((150, 0), 24)
    *_, alone = inputs_of(windows, {})
    *_, black = inputs_of(windows, {19: Frame(80 * MS, CLEAR // 50)})
    *_, blurred = inputs_of(windows, {19: Frame(80 * MS, cv2.blur(CLEAR, (25, 1)))})
    assert np.array_equal(black.surface, alone.surface)
    assert blurred.surface.any()
    assert not np.array_equal(blurred.surface, alone.surface)


def test_the_surface_does_not_depend_on_the_length_of_the_windows():
    events, surfaces = random_events(0, 100, 200, SIZE), []
    for window_ns in (5 * MS, 10 * MS):
        surface = blank_surface(*SIZE)
        for i in range(100 * MS // window_ns):
            surface = advance_surface(surface, events[events.t_ns // window_ns == i], window_ns)
        surfaces.append(surface[..., 2].sum())
    assert surfaces[0] == pytest.approx(surfaces[1], rel=0.01)
    assert surfaces[0] == pytest.approx(200 * 50 * (1 - np.exp(-2)), rel=0.03)


def test_an_untrained_head_moves_each_box_by_the_displacement_and_keeps_its_score():
    head, snapshot = HMNet(SPEC).head.eval(), torch.randn(2, 15, 20, 7)
    readouts = [torch.randn(2, *grid, 16) for grid in ((8, 10), (4, 5), (2, 3))]
    motion = origins(np.full((15, 20, 4), (13, -6, 0, 0), np.float32))
    moved = head(*readouts, snapshot, *(torch.from_numpy(np.stack([x, x])) for x in motion))
    cells = anchors((15, 20), 8, 1)
    before, after = (decode_boxes(raw, cells) for raw in (snapshot.flatten(1, 2), moved))
    then, now = 7 * 20 + 9, 6 * 20 + 11
    torch.testing.assert_close(after[:, now], before[:, then] + torch.tensor([13, -6, 13, -6]))
    torch.testing.assert_close(moved[:, now, 2:], snapshot[:, 7, 9, 2:])


def test_overlapping_candidates_of_a_class_vote_on_their_box_by_their_scores():
    raw = torch.full((15 * 20, 7), -9.0)
    raw[105:108, :4] = torch.tensor([0, 0, np.log(8), np.log(4)])
    raw[105:108, 4:] = torch.tensor([[9.0, 9, -9], [0, 9, -9], [9, -9, 9]])
    found = BoxDecoder(SPEC, (15, 20), SIZE, 1, MultiObjectTracker())(0, raw.numpy(), 0.6)
    shift = 8 * 0.25 / 1.25
    expected = [[8 + shift, 24, 72 + shift, 56], [24, 24, 88, 56]]
    np.testing.assert_allclose(found.boxes, expected, atol=0.01)


def test_a_batch_gives_what_each_stream_gives_alone():
    model, grid = HMNet(SPEC).eval(), SPEC.architecture.grid(*SIZE)
    nn.init.normal_(model.head.obj_pred.weight)
    windows = panning((80, 0), 32)
    members = [list(inputs_of(windows, frames)) for frames in ({}, {10: Frame(45 * MS, CLEAR)})]

    def last_output(members):
        state = model.backbone.initial_state(len(members), grid, Z3_DELAY_STEPS)
        for steps in zip(*members, strict=True):
            model.backbone.step(state, *batch_inputs(steps, grid, torch.device("cpu")))
        return model(state)

    alone = torch.cat([last_output([member]) for member in members])
    torch.testing.assert_close(last_output(members), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("task", "classes"), [("segmentation", ("a", "b")), ("depth", ())])
def test_it_serves_the_dense_tasks_on_a_sensor_of_odd_size(task, classes, tmp_path):
    save_weights(
        HMNet(replace(SPEC, task=task, classes=classes)), path := tmp_path / "m.safetensors"
    )
    items = [Frame(0, CLEAR), Events.join(panning((50, 0), 24)).inside(151, 103)]
    result = run_all(Perceiver(path, 151, 103), items)[-1]
    assert (result.labels if classes else result.depth_m).shape == (103, 151)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (5, 1), (3, 2), (5, 2)])
def test_the_compiled_depthwise_gradient_is_torchs(kernel, stride):
    conv = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    x = torch.randn(2, 6, 7, 4, requires_grad=True)
    plain, compiled = (
        torch.autograd.grad(layer(x).sin().sum(), [x, conv.weight])
        for layer in (conv, CompiledDepthwise(conv))
    )
    torch.testing.assert_close(compiled, plain, atol=1e-4, rtol=1e-4)
