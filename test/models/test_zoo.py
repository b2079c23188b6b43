import io
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import safetensors.torch
import torch
from support import random_events, run_all, stand_in

from hmnet_ros.errors import ModelError
from hmnet_ros.inference import Perceiver
from hmnet_ros.models.hmnet import VARIANTS
from hmnet_ros.models.published import PUBLISHED, translate
from hmnet_ros.models.weights import build, save_weights
from hmnet_ros.models.zoo import BUNDLED, cache_folder, load_model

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


def test_a_published_checkpoint_runs_on_a_davis346(checkpoint, tmp_path):
    (tmp_path / NAME).write_bytes(checkpoint)
    perceiver = Perceiver(tmp_path / NAME, 346, 260, tuned=False, score_threshold=0.01)
    (result,) = run_all(perceiver, [random_events(0, 110, size=(346, 260))])
    assert result.boxes[:, 2].max() == 346
    assert result.boxes[:, 3].max() == 260


def test_the_image_branch_has_the_published_layout():
    tensors = stand_in("det_B3") | {
        k: v for k, v in stand_in("depth_B3_fuse").items() if "write_image" in k
    }
    spec = replace(PUBLISHED["gen1-b3"].spec, architecture=VARIANTS["B3-fuse"])
    model = build(spec, translate(tensors, spec), "stand-in")
    assert round(sum(p.numel() for p in model.backbone.image_write.parameters()) / 1e6, 2) == 3.72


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
    ("name", "cause"), [("a.safetensors", "damaged"), (NAME, "damaged"), ("b.pth", "cannot tell")]
)
def test_junk_is_refused(name, cause, tmp_path):
    (tmp_path / name).write_bytes(b"junk" * 50)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / name)


def test_our_weights_survive_saving(tmp_path):
    model = load_model("det-nano")
    save_weights(model, tmp_path / "copy.safetensors")
    copy = load_model(tmp_path / "copy.safetensors")
    assert copy.spec == model.spec
    torch.testing.assert_close(copy.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert BUNDLED["det-nano"].stat().st_size < 5e6


def test_weights_from_a_later_release_ask_for_an_upgrade(tmp_path):
    safetensors.torch.save_file(
        {}, tmp_path / "a.safetensors", {"hmnet_ros": json.dumps({"format": 2})}
    )
    with pytest.raises(ModelError, match="upgrade"):
        load_model(tmp_path / "a.safetensors")
