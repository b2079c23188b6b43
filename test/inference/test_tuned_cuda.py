"""The CUDA path. Without a device, all of it but the capture of graphs runs on the CPU."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import moving_card, run_all, same_results
from torch._subclasses import FakeTensorMode

from hmnet_ros.errors import ModelError
from hmnet_ros.inference import Perceiver, Tracker
from hmnet_ros.inference.backends import graph_operator
from hmnet_ros.inference.backends.cuda import PaddedAttention
from hmnet_ros.models.hmnet.esca import EventTokens
from hmnet_ros.models.zoo import load_hmnet
from hmnet_ros.recordings import open_recording

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """The work of each graph. On a CPU, a replay does that work again, into the same tensor."""
    captured, real = [], graph_operator.capture

    def capture(work, stream):
        captured.append(work)
        if DEVICE == "cuda":
            return real(work, stream)
        output = work().clone()
        return lambda: output.copy_(work()), output

    monkeypatch.setattr(graph_operator, "capture", capture)
    return captured


@pytest.fixture(autouse=True)
def half_convolutions(monkeypatch):
    """Most CPUs take minutes over them. Like a GPU, this sums in float32 and rounds once."""
    real = F.conv2d

    def conv2d(x, *arguments):
        wide = (each.float() if torch.is_tensor(each) else each for each in arguments)
        return real(x.float(), *wide).to(x.dtype)

    if DEVICE == "cpu":
        monkeypatch.setattr(F, "conv2d", conv2d)


def on_graphs(kind, *arguments, **keywords):
    engine = kind(*arguments, device=DEVICE, tuned=False, **keywords)
    engine.network.tune_for_cuda()
    engine.reset()
    return engine


def test_boxes_are_those_of_the_plain_path_and_no_graph_is_captured_late(drive, graphs):
    items = list(open_recording(drive))
    items = items[: len(items) // 3]
    perceiver = on_graphs(Perceiver, "det-nano", 346, 260)
    at_start, ours = len(graphs), run_all(perceiver, items)
    plain = run_all(Perceiver("det-nano", 346, 260, device="cpu", tuned=False), items)
    assert len(graphs) == at_start
    assert sum(len(result.boxes) for result in plain) > 10
    assert np.mean([same_results([a], [b], 1) for a, b in zip(ours, plain, strict=True)]) > 0.85


def test_the_tracker_follows_as_the_plain_one_does():
    (frame, events, box), (later, more, _) = moving_card(2)
    boxes = []
    for tracker in on_graphs(Tracker, "track-nano", 160, 120), Tracker("track-nano", 160, 120):
        tracker.start(frame, events, box)
        boxes.append(tracker.update(later, more).box)
    np.testing.assert_allclose(*boxes, atol=0.2)


def test_no_graph_reads_a_value_on_the_host_or_has_a_shape_that_depends_on_one(graphs):
    on_graphs(Perceiver, "nano", 64, 48)
    with FakeTensorMode(allow_non_fake_inputs=True):  # whose tensors have no values to read
        assert all(work().numel() for work in graphs)


@pytest.mark.parametrize("count", [1, 4096, 4097, 70_000])
@torch.no_grad()
def test_padding_changes_nothing_and_a_burst_loses_no_event(count):
    torch.manual_seed(count)
    write = load_hmnet("det-nano").backbone.event_write.to(DEVICE)
    queries, table = torch.randn(1, 9, 11, 16, device=DEVICE), write.table()
    cell, kind = (torch.randint(n, [count], device=DEVICE).int() for n in (99, len(table.scale)))
    arguments = queries, table, EventTokens(cell, kind, (count,))
    padded = PaddedAttention(write.attention, torch.get_device_module(DEVICE).Stream())
    torch.testing.assert_close(padded(*arguments), write.attention(*arguments))


@pytest.mark.parametrize(("kind", "model"), [(Perceiver, "det-nano"), (Tracker, "track-nano")])
def test_graphs_that_do_not_replay_are_refused_at_the_start(kind, model, monkeypatch):
    monkeypatch.setattr(graph_operator, "capture", lambda work, _: (lambda: None, work()))
    with pytest.raises(ModelError, match="set tuned to false"):
        on_graphs(kind, model, 64, 48)
