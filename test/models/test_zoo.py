import io
import json
import lzma
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.torch
import torch
from support import ROOT, random_events, run_all, stand_in

from hmnet_ros.errors import ModelError
from hmnet_ros.events import MS, Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.models.catalogue import PUBLISHED
from hmnet_ros.models.specs import FORMAT_VERSION, read_header
from hmnet_ros.models.weights import save_weights
from hmnet_ros.models.zoo import BUNDLED, cache_folder, cached_path, load_model, read_specs

NAME = "gen1_hmnet_B1_tbptt.pth"


@pytest.fixture(scope="module")
def checkpoint():
    content = io.BytesIO()
    torch.save(
        {"epoch": 1, "state_dict": stand_in("det_B1"), "optimizer": {}, "scaler": {}}, content
    )
    return content.getvalue()


@pytest.fixture
def release(monkeypatch, checkpoint):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(server.length))
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.body, server.length = [], checkpoint, len(checkpoint)
        monkeypatch.setenv("HMNET_MODEL_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_published_model_downloads_once_with_its_licence(release, capsys):
    assert load_model("gen1-b1").spec == load_model("gen1-b1").spec == PUBLISHED["gen1-b1"].spec
    assert release.paths == [f"/{NAME}"]
    assert [path.name for path in cache_folder().iterdir()] == [NAME]
    assert "CC BY-SA 4.0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("length", "cause"), [(5000, "ended after 1000"), (1000, "not that checkpoint")]
)
def test_a_cut_or_wrong_download_leaves_nothing(release, length, cause):
    release.body, release.length = release.body[:1000], length
    with pytest.raises(ModelError, match=f"{NAME}.*{cause}.*det-nano"):
        load_model("gen1-b1")
    assert list(cache_folder().iterdir()) == []


def saved(content):
    torch.save(content, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: b"<html>Sign in to the proxy</html>", "33 bytes start with b'<html>Sign in"),
        (lambda: saved({"meta": threading.Thread}), "threading.Thread"),
        (lambda: saved(stand_in("det_B1") | {"extra": torch.zeros(1)}), "unknown.*extra"),
    ],
)
def test_a_download_that_does_not_load_says_why(release, body, cause):
    release.body = body()
    release.length = len(release.body)
    with pytest.raises(ModelError, match=rf"\A.*{cause}.*\Z") as failure:
        load_model("gen1-b1")
    assert ".partial" not in str(failure.value)


def test_two_downloads_of_one_model_at_once_leave_one_whole_file(release, checkpoint):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(load_model, ["gen1-b1"] * 2)
    assert first.spec == second.spec
    assert len(release.paths) == 2
    assert [path.read_bytes() for path in cache_folder().iterdir()] == [checkpoint]


def test_a_cache_that_cannot_be_written_is_named_and_bundled_models_run(monkeypatch, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    monkeypatch.setenv("HMNET_CACHE", str(tmp_path / "file/cache"))
    with pytest.raises(ModelError, match=r"file/cache.*HMNET_CACHE"):
        load_model("gen1-b1")
    assert load_model("det-nano").spec.task == "detection"


def test_a_published_checkpoint_runs_on_a_davis346(checkpoint, tmp_path):
    (tmp_path / NAME).write_bytes(checkpoint)
    perceiver = Perceiver(tmp_path / NAME, 346, 260, tuned=False, score_threshold=0.01)
    (result,) = run_all(perceiver, [random_events(0, 110, size=(346, 260))])
    assert result.boxes[:, 2].max() == 346
    assert result.boxes[:, 3].max() == 260


LISTINGS = [
    f"{task}_{size}" for task in ("det", "seg", "depth") for size in ("B1", "L1", "B3", "L3")
]
LISTINGS += ["seg_B3_fuse", "depth_B3_fuse", "depth_L3_fuse"]


@pytest.mark.parametrize("listing", LISTINGS)
def test_every_key_listing_loads_under_each_of_its_names_bare_or_wrapped(listing, tmp_path):
    task, variant = listing.split("_", 1)
    datasets = {"det": "gen1", "seg": "dsec", "depth": "mvsec|eventscape"}[task]
    pattern = rf"({datasets})-{variant.lower().replace('_', '-')}(-stage1)?"
    names = [name for name in PUBLISHED if re.fullmatch(pattern, name)]
    assert len(names) == {"det": 2, "seg": int("fuse" not in variant), "depth": 2}[task]

    tensors = stand_in(listing)
    weights = sum(t.numel() for key, t in tensors.items() if "relative_position_indices" not in key)
    cache_folder().mkdir()
    files = [(cached_path(name), name) for name in names] + [(tmp_path / "own.pth",) * 2] * 2
    for content, (path, model) in zip((tensors, {"state_dict": tensors}), files, strict=False):
        torch.save(content, path)
        loaded = load_model(model)
        path.unlink()
        assert sum(t.numel() for t in loaded.state_dict().values()) == weights
        assert loaded.spec.uses_frames == ("fuse" in variant)


def test_the_zoo_has_all_24_and_a_depth_file_is_known_only_by_its_name(tmp_path):
    assert len({published.file_name for published in PUBLISHED.values()}) == 24
    tensors = stand_in("depth_B3_fuse")
    for name, range_m in (("mvsec", (1.978, 80)), ("eventscape", (3.346, 1000))):
        torch.save(tensors, tmp_path / f"{name}_hmnet_B3_fuse_rgb.pth")
        assert load_model(tmp_path / f"{name}_hmnet_B3_fuse_rgb.pth").spec.depth_range_m == range_m
    torch.save(tensors, tmp_path / "depth.pth")
    with pytest.raises(ModelError, match="MVSEC from Eventscape"):
        load_model(tmp_path / "depth.pth")


def test_without_a_network_the_error_names_url_cache_and_alternative(monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        monkeypatch.setenv("HMNET_MODEL_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(
            ModelError, match=f"{url}/dsec_hmnet_B3.pth into {cache_folder()}.*seg-nano"
        ):
            load_model("dsec-b3")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.pop("backbone.memory1.norm_out.bias"), "1 missing"),
        (lambda t: t.update(extra=torch.zeros(1)), "1 unknown"),
        (
            lambda t: t.update({"backbone.memory1.init_latent": torch.zeros(1, 7, 128)}),
            "1 misshapen",
        ),
        (lambda t: t["backbone.memory1.norm_out.bias"].fill_(torch.nan), "1 non-finite"),
        (lambda t: t.update(code=threading.Thread), "more than tensors"),
    ],
)
def test_loading_is_strict_and_runs_no_code(change, cause, tmp_path):
    tensors = stand_in("det_B1")
    change(tensors)
    torch.save(tensors, tmp_path / NAME)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / NAME)


@pytest.mark.parametrize(
    ("name", "cause"), [("a.safetensors", "damaged"), (NAME, "damaged"), ("b.pth", "damaged")]
)
def test_junk_is_refused(name, cause, tmp_path):
    (tmp_path / name).write_bytes(b"junk" * 50)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / name)


@pytest.mark.parametrize("name", ["nano", "seg-nano", "track-nano"])
def test_our_weights_survive_saving(name, tmp_path):
    model = load_model(name)
    save_weights(model, tmp_path / "copy.safetensors")
    copy = load_model(tmp_path / "copy.safetensors")
    assert copy.spec == model.spec
    torch.testing.assert_close(copy.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert BUNDLED[name].stat().st_size < 8e6


@pytest.mark.parametrize("name", ["1-detection", "2-segmentation", "3-detection", "3-segmentation"])
def test_weights_of_an_earlier_format_give_what_they_gave(name, tmp_path):
    """Each file and its output were written by the release of that format. The weights repeat a
    short pattern, so that they compress.
    """
    stored, path = ROOT / f"test/golden/format-{name}", tmp_path / "old.safetensors"
    path.write_bytes(lzma.decompress(stored.with_suffix(".safetensors.xz").read_bytes()))
    assert read_header(path)["format"] == int(name[0])
    frame = Frame(0, np.random.default_rng(0).integers(256, size=(24, 32), dtype=np.uint8))
    perceiver = Perceiver(path, 32, 24, threads=1)
    run_all(perceiver, [replace(frame, t_ns=140 * MS), random_events(0, 200, size=(32, 24))])
    raw = perceiver.network.head(perceiver._state, perceiver.spec.task)
    np.testing.assert_allclose(raw, np.load(stored.with_suffix(".npy")), atol=1e-4)


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(ModelError, match=r"Did you mean seg-nano\?"):
        read_specs("seg_nano")


@pytest.mark.parametrize("name", ["nano", "depth-nano", "track-nano"])
def test_specs_are_read_without_loading_the_model(name):
    assert read_specs(name) == load_model(name).specs


def test_weights_from_a_later_release_ask_for_an_upgrade(tmp_path):
    safetensors.torch.save_file(
        {}, tmp_path / "a.safetensors", {"hmnet_ros": json.dumps({"format": FORMAT_VERSION + 1})}
    )
    with pytest.raises(ModelError, match="upgrade"):
        load_model(tmp_path / "a.safetensors")
