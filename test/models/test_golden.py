"""Our HMNet against the outputs of the authors' code, under stand-in weights."""

import json
import re

import numpy as np
import pytest
import torch
from support import golden, run_all, stand_in

from hmnet_ros.events import STEP_NS, Events, Frame
from hmnet_ros.events.counters import Counters
from hmnet_ros.events.synchronizer import FrameQueue
from hmnet_ros.inference import Depth, Perceiver, Segmentation
from hmnet_ros.inference.detections import BoxDecoder
from hmnet_ros.inference.maps import MapDecoder
from hmnet_ros.inference.multi_object_tracker import MultiObjectTracker
from hmnet_ros.models.hmnet import Images, batch_tokens, tokenise
from hmnet_ros.models.hmnet.detection import anchors, decode_boxes
from hmnet_ros.models.hmnet.layers import resize
from hmnet_ros.models.zoo import load_model

GRID = (18, 33)
CASES = ["det_B1", "det_L1", "det_B3", "det_L3", "seg_B1", "seg_B3", "seg_L3", "seg_B3_fuse"]
CASES += ["depth_B1", "depth_B3", "depth_B3_fuse"]


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    data = dict(np.load(golden(f"{request.param}.npz")))
    meta = json.loads(str(data.pop("meta")))
    t_us, *rest = (data.pop(f"events_{column}") for column in "txyp")
    frames = [
        Frame(int(step) * STEP_NS, np.ascontiguousarray(image.transpose(1, 2, 0).squeeze()))
        for step, image in zip(data.pop("image_steps", ()), data.pop("images", ()), strict=True)
    ]
    task, variant = request.param.split("_", 1)
    dataset = {"det": "gen1", "seg": "dsec", "depth": "mvsec"}[task]
    path = (
        tmp_path_factory.mktemp("golden")
        / f"{dataset}_hmnet_{variant.replace('fuse', 'fuse_rgb')}.pth"
    )
    torch.save(stand_in(meta["name"], meta["weight_seed"], meta["input_size"]), path)
    yield (
        path,
        tuple(meta["sensor_size"][::-1]),
        Events(t_us.astype(np.int64) * 1000, *rest),
        frames,
        data,
    )
    path.unlink()


def assert_golden(result, data, step):
    if isinstance(result, Segmentation):
        assert ((result.labels == data[f"s{step:02}_labels"]) | data[f"s{step:02}_near_tie"]).all()
    elif isinstance(result, Depth):
        np.testing.assert_allclose(result.depth_m, data[f"s{step:02}_depth"], rtol=1e-4, atol=1e-4)
    else:  # as sets, since boxes of almost equal score may swap places
        ours = np.column_stack([result.boxes, result.scores, result.class_ids])
        expected = data[f"s{step:02}_detections"]
        assert len(ours) == len(expected)
        assert (abs(ours[:, None] - expected) <= [1e-3] * 4 + [1e-4, 0]).all(-1).any(0).all()


def watch(model, maps):
    """Keep the latest output of each operation that has a golden field."""
    modules = dict(model.named_modules())
    names = {"z1_written": "backbone.event_write", "z3_image": "backbone.image_write"}
    for level in (1, 2, 3):
        for field, operation in (
            ("z{}_down", "down_write"),
            ("message{}", "message"),
            ("z{}_written", "up_write"),
        ):
            names.setdefault(field.format(level), f"backbone.memories.{level - 1}.{operation}")
    for field, name in names.items():
        if name in modules:
            modules[name].register_forward_hook(
                lambda _, __, out, field=field: maps.update({field: out})
            )
    if model.spec.uses_frames:
        model.backbone.image_write.encoder.register_forward_hook(
            lambda _, __, out: maps.update(image_features=out.permute(0, 2, 3, 1))
        )
    model.head.neck.register_forward_hook(
        lambda _, __, out: maps.update(
            {f"neck{i + 1}": p.permute(0, 2, 3, 1) for i, p in enumerate(out)}
        )
    )


@torch.no_grad()
def test_the_plain_path_matches_every_field(case):
    path, sensor, events, frames, data = case
    model, maps, ours, waiting = load_model(path, sensor), {}, {}, FrameQueue(Counters())
    watch(model, maps)
    for frame in frames:
        waiting.add(frame)
    state, spec = model.backbone.initial_state(1, GRID), model.spec
    for step in range(40):
        window = events[events.t_ns // STEP_NS == step]
        tokens = batch_tokens(
            [tokenise(window, step * STEP_NS, STEP_NS, 4, GRID[1])], 18 * 33, "cpu"
        )
        frame = waiting.take((step + 1) * STEP_NS) if state.takes_image else None
        pixels = frame and torch.from_numpy(spec.prepare_frame(frame.pixels, *sensor))
        model.backbone.step(state, tokens, frame and Images(pixels[None]))
        state.tensors["readout1"] = model.backbone.levels[0].readout(state.tensors["z1"])
        maps |= {n: x for n, x in state.tensors.items() if re.fullmatch(r"(z|readout)\d", n)}
        for z in state.tensors.keys() & {"z1", "z2", "z3"}:
            ours.setdefault(f"trace_{z}", []).append(maps[z].mean((0, 1, 2)).numpy())
        if f"s{step:02}_raw" in data:
            raw = model(state)[0]
            np.testing.assert_allclose(raw, data[f"s{step:02}_raw"], rtol=0, atol=1e-4)
            if spec.task == "detection":
                result = BoxDecoder(spec, GRID, sensor, 1, MultiObjectTracker())(
                    0, raw.numpy(), 0.01
                )
                low, high = decode_boxes(raw, anchors(GRID, 4)).split(2, dim=1)
                ours["s39_decoded"] = torch.cat(
                    [(low + high) / 2, high - low, raw[:, 4:].sigmoid()], 1
                )
            else:
                result = MapDecoder(spec, GRID, sensor, 1)(0, raw.numpy(), 224)
                logits = resize(raw[None], like=torch.empty(1, 1, *sensor[::-1]))[0]
                ours["s39_confidence"] = logits.softmax(0).amax(0)
            assert_golden(result, data, step)
        for name, values in maps.items():
            ours[f"s{step:02}_{name}"] = values[0].permute(2, 0, 1)[:: values.shape[-1] // 8]

    checked = ("_raw", "_detections", "_labels", "_near_tie", "_depth")
    for name in [name for name in data if not name.endswith(checked)]:
        np.testing.assert_allclose(ours[name], data[name], rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("tuned", [False, True])
def test_the_perceiver_gives_the_golden_results(case, tuned):
    path, sensor, events, frames, data = case
    perceiver = Perceiver(
        path, *sensor, device="cpu", tuned=tuned, score_threshold=0.01, start_ns=0, focal_px=224
    )
    raws = []
    perceiver.network.model.register_forward_hook(lambda _, __, raw: raws.append(raw[0].numpy()))
    results = {r.t_ns // STEP_NS - 1: r for r in run_all(perceiver, [*frames, events])}
    assert list(results) == list(range(21, 40))
    for step in (22, 27, 35, 39):
        assert_golden(results[step], data, step)
        ours, theirs = raws[step - 21], data[f"s{step:02}_raw"]
        if tuned and perceiver.spec.task == "detection":  # no classes where no box can come of it
            ours[theirs[:, 4] < np.log(0.0101), 5:] = theirs[theirs[:, 4] < np.log(0.0101), 5:]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-4)
