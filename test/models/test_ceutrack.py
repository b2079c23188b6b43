"""The released configuration against the authors' outputs, and the paper's against the paper."""

import sys
import types
import zlib

import numpy as np
import pytest
import torch
from support import golden, random_events, stand_in

from hmnet_ros.errors import ModelError
from hmnet_ros.events import Events, Frame
from hmnet_ros.inference import Tracker
from hmnet_ros.models.ceutrack import VARIANTS, CEUTrack, TrackerSpec
from hmnet_ros.models.ceutrack.architecture import SEARCH, TEMPLATE
from hmnet_ros.models.ceutrack.crops import Crop, clip_box
from hmnet_ros.models.ceutrack.voxels import released_voxels, voxelise
from hmnet_ros.models.zoo import load_model

GOLDEN = np.load(golden("ceutrack.npz"))
SENSOR, RELEASED, CASES = (346, 260), VARIANTS["released"], ["centre", "border", "large"]


def corners(box):
    return np.concatenate([box[:2], box[:2] + box[2:]]).astype(float)


def close(ours, theirs, tolerance):
    np.testing.assert_allclose(np.squeeze(ours), np.squeeze(theirs), rtol=0, atol=tolerance)


def windows(case):
    t, x, y, p = (GOLDEN[f"{case}/events_{column}"] for column in "txyp")
    events = Events(t.astype(np.int64) * 1000, x, y, p)
    return [events[(t >= start) & (t < end)] for start, end in GOLDEN[f"{case}/windows"]]


def crops(case):
    boxes = [GOLDEN[f"{case}/init_box"]] * 2
    boxes += [GOLDEN[f"{case}/aligned/{i}/box"] for i in range(1, len(windows(case)) - 1)]
    return [
        Crop(RELEASED, corners(box), SEARCH if i else TEMPLATE, SENSOR)
        for i, box in enumerate(boxes)
    ]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Stand-in weights, saved among objects of the authors' classes as their trainer does."""
    path = tmp_path_factory.mktemp("released") / "CEUTrack_ep0050.pth.tar"
    with pytest.MonkeyPatch.context() as patch:
        for name in ("lib", "lib.train", "lib.train.admin", "lib.train.admin.settings"):
            patch.setitem(sys.modules, name, types.ModuleType(name))
        sys.modules[name].Settings = kind = type("Settings", (), {"__module__": name})
        settings = kind()
        settings.device = torch.device("cuda:0")
        torch.save({"epoch": 50, "net": stand_in("ceutrack"), "settings": settings}, path)
    yield path
    path.unlink()


@pytest.mark.parametrize("case", [*CASES, "flood"])
def test_voxels_are_the_authors(case):
    for i, events in enumerate(windows(case)):
        assert np.array_equal(released_voxels(events, SENSOR), GOLDEN[f"{case}/aligned/{i}/voxels"])


@pytest.mark.parametrize("count", [2, 3, 17, 1000, 40_001])
def test_events_are_visited_by_rising_key(count):
    index = np.arange(count)
    events = Events(index * 1000, index % 256, index // 256, index % 2)
    voxels = voxelise(events, np.arange(256), np.arange(256), 1, 10**6)
    order = np.argsort(index[:-1] * 2654435761 % 2**32)[:16_000]
    assert np.array_equal(voxels[:, 1] + 256 * voxels[:, 2], order)


@pytest.mark.parametrize("case", CASES)
def test_patches_and_event_inputs_are_the_authors(case):
    for i, (crop, events) in enumerate(zip(crops(case), windows(case), strict=True)):
        key, patch = f"{case}/aligned/{i}", crop.patch(GOLDEN[f"{case}/frames"][i])
        assert list(crop.rectangle) == GOLDEN[f"{key}/crop"].tolist()
        close(crop.voxels(events).reshape(19, -1), GOLDEN[f"{key}/event_input"], 1e-6)
        if i < 2:
            assert np.array_equal(
                patch, GOLDEN[f"{case}/{('template_patch', 'search_patch_1')[i]}"]
            )
        if i:
            assert np.array_equal(patch[3::8, 3::8], GOLDEN[f"{key}/patch_sub"])
            assert zlib.crc32(patch.tobytes()) == GOLDEN[f"{key}/patch_crc32"]


def test_the_network_and_its_boxes_are_the_authors(checkpoint):
    tracker, seen = Tracker(checkpoint, *SENSOR, device="cpu", tuned=False), {}
    model = tracker.network.model
    for name in ("blocks.0", "blocks.5", "blocks.11", "head"):
        model.get_submodule(name).register_forward_hook(
            lambda _, inputs, output, name=name: seen.update({name: (inputs[0][0], output[0])})
        )
    for case in CASES:
        frames, events = [Frame(0, f) for f in GOLDEN[f"{case}/frames"]], windows(case)
        tracker.start(frames[0], events[0], corners(GOLDEN[f"{case}/init_box"]))
        for i in range(1, len(frames)):
            key, track = f"{case}/aligned/{i}", tracker.update(frames[i], events[i])
            close(track.box, corners(GOLDEN[f"{key}/box"]), 0.002)
            close(seen["head"][0][::37, ::3, ::3], GOLDEN[f"{key}/head_in"], 1e-4)
            for name, ours in zip(
                ("score", "size", "offset"), seen["head"][1].split([1, 2, 2]), strict=True
            ):
                close(ours, GOLDEN[f"{key}/{name}"], 1e-4)
            if i == 1:
                close(seen["blocks.0"][0][::9, ::37], GOLDEN[f"{key}/tokens_in"], 1e-4)
                for n in (
                    0,
                    5,
                    11,
                ):  # the last is run again, as the network wants few of its tokens
                    tokens = model.blocks[n].forward(seen[f"blocks.{n}"][0][None])[0]
                    close(tokens[::9, ::37], GOLDEN[f"{key}/block{n}"], 1e-4)


def test_the_tuned_path_gives_the_same_box(checkpoint):
    tracker, events = Tracker(checkpoint, *SENSOR, device="cpu"), windows("centre")
    first, second = (Frame(0, pixels) for pixels in GOLDEN["centre/frames"][:2])
    tracker.start(first, events[0], corners(GOLDEN["centre/init_box"]))
    close(tracker.update(second, events[1]).box, corners(GOLDEN["centre/aligned/1/box"]), 0.002)


def test_boxes_are_decoded_and_clipped_as_the_authors_do():
    close(np.outer(*[np.hanning(18)[1:-1]] * 2), GOLDEN["hann"], 1e-6)
    for before, after in zip(GOLDEN["clip/in"], GOLDEN["clip/out"], strict=True):
        close(clip_box(corners(before), SENSOR), corners(after), 1e-9)
    names = "previous_box", "score", "size", "offset", "box"
    for previous, *maps, box in zip(*(GOLDEN[f"decode/{name}"] for name in names), strict=True):
        crop = Crop(RELEASED, corners(previous), SEARCH, SENSOR)
        found, _ = crop.locate(np.concatenate([each.reshape(-1, 16, 16) for each in maps]))
        close(clip_box(found, SENSOR), corners(box), 0.002)


def test_a_checkpoint_with_an_adapter_is_refused(tmp_path):
    tensors = dict.fromkeys(["backbone.pos_embed_z", "adapter.q"], torch.zeros(1))
    torch.save({"net": tensors}, tmp_path / "a.pth.tar")
    with pytest.raises(ModelError, match="has an adapter"):
        load_model(tmp_path / "a.pth.tar")


def test_the_papers_configuration_keeps_the_densest_voxels_in_their_places():
    crop = Crop(VARIANTS["nano"], np.array([8.0, 8, 24, 24]), TEMPLATE, (64, 48))
    x, y = np.divmod(np.arange(32 * 32), 32)  # one event a pixel early, and four late on the left
    dense = np.repeat(np.flatnonzero(x < 16), 4)
    t_ns = np.concatenate([np.zeros(1024, int), np.full(len(dense), 9000), [10_000]])
    order = np.concatenate([np.arange(1024), dense, [0]])
    voxels = crop.voxels(Events(t_ns, x[order], y[order], np.ones_like(order)))
    assert (voxels[3:, :, :8] == 1).all()
    assert np.allclose(voxels[0, 0, :8], (np.arange(8) + 0.5) / 16)
    assert 0 < np.count_nonzero(voxels[2, :, 8:]) < 128  # the top 256 leave some of the rest out


def test_every_projection_and_adapter_of_the_papers_configuration_is_used():
    model, arch = CEUTrack(TrackerSpec(VARIANTS["nano"], "")), VARIANTS["nano"]
    pixels, inputs = np.random.default_rng(0).integers(256, size=(48, 64), dtype=np.uint8), []
    for factor in (TEMPLATE, SEARCH):
        crop = Crop(arch, np.array([20.0, 10, 40, 30]), factor, (64, 48))
        arrays = crop.normalised(crop.patch(pixels)), crop.voxels(random_events(0, 40))
        inputs += [torch.from_numpy(array)[None] for array in arrays]
    model.eval()(model.template(*inputs[:2]), *inputs[2:]).sum().backward()
    assert (len(model.projections), len(model.adapters)) == (2, arch.blocks)
    assert [name for name, p in model.named_parameters() if not p.grad.any()] == []
