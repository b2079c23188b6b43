"""Models as ONNX graphs: bundled, exported, and driven by another program."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import drive_export
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from bundled_graphs import current_graphs
from support import (
    ROOT,
    events_of,
    frames_of,
    moving_card,
    random_events,
    run_all,
    stand_in,
)

from hmnet_ros.cli.main import main
from hmnet_ros.errors import ModelError, SettingError
from hmnet_ros.events import STEP_NS, Frame
from hmnet_ros.inference import Perceiver, Tracker
from hmnet_ros.inference.backends import onnx_session
from hmnet_ros.inference.backends.network import warm_up
from hmnet_ros.models.ceutrack import VARIANTS, CEUTrack, TrackerSpec
from hmnet_ros.models.graphs.export import export_model
from hmnet_ros.models.graphs.graph_set import BUNDLED_GRAPHS
from hmnet_ros.models.graphs.tracing import trace
from hmnet_ros.models.weights import save_weights
from hmnet_ros.models.zoo import BUNDLED, load_model, read_specs
from hmnet_ros.recordings import open_recording

SENSOR = 64, 48
ITEMS = [Frame(0, np.arange(48 * 64, dtype=np.uint8).reshape(48, 64)), random_events(0, 130)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "nano"
    assert main(["export", "nano", str(folder), "--width=64", "--height=48"]) == 0
    return folder


@pytest.fixture
def copy(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "copy")


def test_the_bundled_graphs_are_current_and_small():
    stored = {path: onnx.load(path) for path in BUNDLED_GRAPHS.rglob("*.onnx")}
    assert stored == current_graphs(), "run tools/bundled_graphs.py"
    assert sum(path.stat().st_size for path in [*stored, BUNDLED["nano"]]) < 8e6


@pytest.mark.parametrize("sensor", [(1, 1), (151, 103), (225, 17)])
def test_the_bundled_graphs_equal_the_modules_at_any_size(sensor):
    ours, plain = (warm_up(Perceiver("nano", *sensor, tuned=t).network) for t in (True, False))
    torch.testing.assert_close(ours, plain, atol=2e-4, rtol=0)


def test_graphs_are_valid_and_have_standard_operators_and_fixed_shapes(exported):
    manifest = json.loads((exported / "manifest.json").read_text())
    for described in manifest["graphs"].values():
        onnx.checker.check_model(model := onnx.load(exported / described["file"]), full_check=True)
        assert {node.domain for node in model.graph.node} == {""}
        for key, values in (("inputs", model.graph.input), ("outputs", model.graph.output)):
            shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}
            assert shapes == {name: tensor["shape"] for name, tensor in described[key].items()}
    assert read_specs(exported) == read_specs("nano")
    assert max(drive_export.Model(exported).reference_errors().values()) < 1e-4


@pytest.mark.parametrize(("sensor", "tasks"), [(SENSOR, None), ((90, 70), ["depth"])])
def test_a_folder_gives_its_models_results_at_its_own_size_or_another(exported, sensor, tasks):
    ours, expected = (
        [vars(r) for r in run_all(Perceiver(model, *sensor, tasks=tasks, focal_px=50), ITEMS)]
        for model in (exported, "nano")
    )
    assert len(ours) == 5 * len(tasks or read_specs("nano"))
    np.testing.assert_equal(ours, expected)


def test_a_burst_passes_the_attentions_graph_in_portions(exported):
    items, options = [random_events(0, 110, per_ms=2000)], {"tasks": "depth"}
    graph, loop = (Perceiver(exported, *SENSOR, tuned=t, **options) for t in (False, True))
    (ours,), (expected,) = run_all(graph, items), run_all(loop, items)
    np.testing.assert_allclose(ours.relative, expected.relative, atol=1e-5)
    np.testing.assert_allclose(graph._state.tensors["z1"], loop._state.tensors["z1"], atol=1e-3)


def driven_boxes(folder, items, steps, threshold):
    stream, events = drive_export.Stream(model := drive_export.Model(folder)), events_of(items)
    for frame in frames_of(items):
        stream.add_frame(frame.t_ns, frame.pixels)
    for step in range(steps):
        window = events[(events.t_ns - events.t_ns[0]) // STEP_NS == step]
        stream.step(events.t_ns[0] + step * STEP_NS, window.t_ns, window.x, window.y, window.p)
        if step >= model.schedule["warm_up_steps"]:
            yield drive_export.boxes(model, threshold)


def assert_driven_alike(model, folder, sensor, items, steps, threshold):
    export_model(model, folder, sensor)
    events = events_of(items)
    items = [*frames_of(items), events[events.t_ns < events.t_ns[0] + steps * STEP_NS]]
    expected = run_all(Perceiver(model, *sensor, tuned=False, score_threshold=threshold), items)
    assert sum(len(result.boxes) for result in expected) >= len(expected) > 0
    for found, result in zip(driven_boxes(folder, items, steps, threshold), expected, strict=True):
        theirs = np.column_stack([result.boxes, result.scores, result.class_ids])
        assert found.shape == theirs.shape  # as sets, since close scores may swap places
        assert (abs(found[:, None] - theirs) <= [0.02] * 4 + [1e-3, 0]).all(-1).any(0).all()


def test_numpy_and_the_manifest_alone_drive_det_nano(drive, tmp_path):
    """The frames are clear, then dim, then black, and then they cease."""
    items = list(open_recording(drive))
    gains = [1, 1, 1, 0.2, 0.02]
    frames = [
        replace(frame, pixels=(frame.pixels * gain).astype(np.uint8))
        for frame, gain in zip(frames_of(items), gains, strict=False)
    ]
    assert_driven_alike("det-nano", tmp_path, (346, 260), [*frames, events_of(items)], 105, 0.1)


def test_numpy_and_the_manifest_alone_drive_a_b3(tmp_path):
    torch.save(stand_in("det_B3"), path := tmp_path / "gen1_hmnet_B3.pth")
    items = [random_events(0, 120, size=(36, 28))]
    assert_driven_alike(path, tmp_path / "b3", (36, 28), items, 24, 0.01)


@pytest.mark.parametrize("released", [False, True])
def test_an_exported_tracker_follows_as_its_modules_do(released, tmp_path):
    model = "track-nano"
    if released:
        torch.manual_seed(0)
        sizes = replace(VARIANTS["nano"], released=True, colours=3)
        save_weights(CEUTrack(TrackerSpec(sizes, "nothing")), model := tmp_path / "t.safetensors")
    assert main(["export", str(model), str(tmp_path / "tracker")]) == 0
    (frame, events, box), (later, more, _) = moving_card(2)
    boxes = []
    for source, tuned in ((tmp_path / "tracker", True), (model, False)):
        tracker = Tracker(source, 160, 120, tuned=tuned, score_threshold=0)
        tracker.start(frame, events, box)
        boxes.append(tracker.update(later, more).box)
    np.testing.assert_allclose(*boxes, atol=0.01)


def test_bundled_and_exported_models_run_where_torch_cannot_be_imported(exported):
    code = f"""if True:
        import sys
        sys.modules["torch"] = None
        from hmnet_ros.errors import ModelError
        from hmnet_ros.inference import Perceiver, Tracker
        Perceiver("nano", 100, 80), Perceiver({str(exported)!r}, 64, 48)
        Tracker("track-nano", 64, 48)
        assert "onnx" not in sys.modules
        try:
            Perceiver("gen1-b1", 64, 48)
        except ModelError as error:
            print(error)
    """
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "gen1-b1 needs PyTorch" in run.stdout, run.stderr


def test_an_export_is_replaced_only_on_request_and_other_files_stay(copy, capsys):
    (copy / "graphs/mine.engine").write_text("mine")
    assert main(["export", "track-nano", str(copy)]) != 0
    assert "--overwrite" in capsys.readouterr().err
    assert main(["export", "track-nano", str(copy), "--overwrite"]) == 0
    names = {path.name for path in (copy / "graphs").iterdir()}
    assert names == {"mine.engine", "template.onnx", "search.onnx"}


def shifted_reference(folder):
    arrays = safetensors.numpy.load_file(path := folder / "reference.safetensors")
    safetensors.numpy.save_file(arrays | {"depth": arrays["depth"] + 1}, path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shifted_reference, "output for depth is off by"),
        (lambda f: (f / "manifest.json").unlink(), "has no manifest.json"),
        (lambda f: (f / "manifest.json").write_text("[]"), "damaged"),
        (lambda f: (f / "manifest.json").write_text('{"format": 2}'), "upgrade"),
        (lambda f: (f / "graphs/encoder.onnx").write_bytes(b"junk" * 9), "encoder.onnx is missing"),
        (lambda f: (f / "graphs/encoder.onnx").write_bytes(b""), "encoder"),
        (lambda f: (f / "graphs/image_write.onnx").unlink(), "image_write.onnx is missing"),
        (lambda f: (f / "reference.safetensors").write_bytes(b"junk"), "damaged"),
    ],
)
def test_a_damaged_folder_is_refused(copy, damage, cause):
    damage(copy)
    with pytest.raises(ModelError, match=cause):
        Perceiver(copy, *SENSOR)


def test_a_folder_cannot_stand_in_for_torch_modules(exported):
    with pytest.raises(ModelError, match="is an exported model"):
        load_model(exported)


@pytest.mark.parametrize("device", ["cuda", "tensorrt", "openvino"])
def test_a_missing_provider_is_an_error(exported, device, monkeypatch):
    monkeypatch.setattr(onnx_session.onnxruntime, "get_available_providers", list)
    with pytest.raises(SettingError, match=f"device {device} needs .*install onnxruntime-"):
        Perceiver(exported, *SENSOR, device=device)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_an_error(exported, monkeypatch):
    if "OpenVINOExecutionProvider" in onnx_session.onnxruntime.get_available_providers():
        pytest.skip("here it would start")
    listed = ["OpenVINOExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnx_session.onnxruntime, "get_available_providers", lambda: listed)
    with pytest.raises(ModelError, match="OpenVINOExecutionProvider did not start"):
        Perceiver(exported, *SENSOR, device="openvino")


def test_a_function_without_a_translation_is_named():
    with pytest.raises(ModelError, match="cumsum"):
        trace("sum", lambda x: x.cumsum(0), {"x": torch.ones(3)}, ["y"], {})
