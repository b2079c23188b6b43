"""The bundled dense models, on drives that they were not trained on."""

import numpy as np
import pytest
from support import run_all

from hmnet_ros.cli.main import main
from hmnet_ros.events import Frame
from hmnet_ros.inference import Perceiver
from hmnet_ros.recordings import open_recording


@pytest.mark.parametrize(("model", "sign"), [("seg-nano", 1), ("depth-nano", -1)])
def test_each_is_twice_as_good_as_the_training_average(model, sign, capsys):
    assert main(["eval", f"--model={model}", "--count=8", "--duration=0.2"]) == 0
    *ours, average = map(float, capsys.readouterr().out.splitlines()[1].split()[1:])
    assert all((figure / average) ** sign > 2 for figure in ours)


@pytest.mark.parametrize("sensor", [(346, 260), (61, 45)])
def test_seg_nanos_tuned_path_equals_the_plain_one_also_after_frames_stop(sensor, drive):
    items = list(open_recording(drive))[:80]
    items = [item for i, item in enumerate(items) if i < 40 or not isinstance(item, Frame)]
    tuned, plain = (
        run_all(Perceiver("seg-nano", *sensor, device="cpu", tuned=tuned, threads=2), items)
        for tuned in (True, False)
    )
    assert len(plain) > 40
    assert all(np.mean(a.labels == b.labels) > 0.999 for a, b in zip(tuned, plain, strict=True))
