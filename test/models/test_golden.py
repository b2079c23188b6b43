"""Our HMNet against the outputs of the authors' code, under stand-in weights."""

import json

import numpy as np
import pytest
import torch
from support import golden, run_all, stand_in

from hmnet_ros.events import STEP_NS, Events
from hmnet_ros.inference import Perceiver
from hmnet_ros.inference.detections import BoxDecoder
from hmnet_ros.models.hmnet import batch_tokens, tokenise
from hmnet_ros.models.hmnet.detection import anchors, decode_boxes
from hmnet_ros.models.zoo import load_model

SENSOR, GRID = (132, 72), (18, 33)


@pytest.fixture(scope="module", params=["B1", "L1", "B3", "L3"])
def case(request, tmp_path_factory):
    data = dict(np.load(golden(f"det_{request.param}.npz")))
    meta = json.loads(str(data.pop("meta")))
    t_us, *rest = (data.pop(f"events_{column}") for column in "txyp")
    path = tmp_path_factory.mktemp("golden") / f"gen1_hmnet_{request.param}_tbptt.pth"
    torch.save(stand_in(meta["name"], meta["weight_seed"], meta["input_size"]), path)
    return path, Events(t_us.astype(np.int64) * 1000, *rest), data


def assert_same_boxes(result, expected):
    """As sets, since boxes of almost equal score may swap places."""
    ours = np.column_stack([result.boxes, result.scores, result.class_ids])
    close = (abs(ours[:, None] - expected) <= [1e-3] * 4 + [1e-4, 0]).all(-1)
    assert len(ours) == len(expected)
    assert close.any(0).all()


def watch(model, maps):
    """Keep the latest output of each operation that has a golden field."""
    modules = dict(model.named_modules())
    names = {"z1_written": "backbone.event_write"}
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
    model.head.neck.register_forward_hook(
        lambda _, __, out: maps.update(
            {f"neck{i + 1}": p.permute(0, 2, 3, 1) for i, p in enumerate(out)}
        )
    )


@torch.no_grad()
def test_the_plain_path_matches_every_field(case):
    path, events, data = case
    model, maps, ours = load_model(path, SENSOR), {}, {}
    watch(model, maps)
    state, decode = model.backbone.initial_state(1, GRID), BoxDecoder(model.spec, GRID, SENSOR, 1)
    for step in range(40):
        tokens = tokenise(
            events[events.t_ns // STEP_NS == step], step * STEP_NS, STEP_NS, 4, GRID[1]
        )
        model.backbone.step(state, batch_tokens([tokens], 18 * 33, "cpu"))
        for level, z in enumerate(state.z):
            maps[f"z{level + 1}"] = z
            ours.setdefault(f"trace_z{level + 1}", []).append(z.mean((0, 1, 2)).numpy())
        maps["readout1"] = model.backbone.levels[0].readout(state.z[0])
        maps |= {f"readout{level + 1}": readout for level, readout in state.visible.items()}
        if f"s{step:02}_raw" in data:
            raw = model(state)[0]
            np.testing.assert_allclose(raw, data[f"s{step:02}_raw"], rtol=0, atol=1e-4)
            assert_same_boxes(decode(0, raw, 0.01), data[f"s{step:02}_detections"])
            low, high = decode_boxes(raw, anchors(GRID, 4)).split(2, dim=1)
            ours[f"s{step:02}_decoded"] = torch.cat(
                [(low + high) / 2, high - low, raw[:, 4:].sigmoid()], 1
            )
        ours |= {
            f"s{step:02}_{name}": m[0].permute(2, 0, 1)[:: m.shape[-1] // 8]
            for name, m in maps.items()
        }

    for name in [name for name in data if not name.endswith(("_raw", "_detections"))]:
        np.testing.assert_allclose(ours[name], data[name], rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("tuned", [False, True])
def test_the_perceiver_gives_the_golden_boxes(case, tuned):
    path, events, data = case
    perceiver = Perceiver(
        path, *SENSOR, device="cpu", tuned=tuned, score_threshold=0.01, start_ns=0
    )
    results = {result.t_ns // STEP_NS - 1: result for result in run_all(perceiver, [events])}
    assert list(results) == list(range(21, 40))
    for step in (22, 27, 35, 39):
        assert_same_boxes(results[step], data[f"s{step}_detections"])
