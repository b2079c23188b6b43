"""Scoring on generated drives."""

from itertools import islice

import pytest
from dataset_writers import score_table

from hmnet_ros.cli.main import main
from hmnet_ros.cli.simulate import SimulationOptions
from hmnet_ros.evaluation.generated import evaluate
from hmnet_ros.inference import Perceiver


def test_all_heads_share_the_drives_and_score_as_each_does_alone(capsys):
    assert main(["eval", "--model=nano", "--count=1", "--duration=0.2", "--lens=1.5"]) == 0
    header, table = score_table(capsys.readouterr().out)
    assert header == ["with frames", "without frames", "training average", "with dark frames"]
    assert (table["mAP"][2], table["mIoU"][3], table["AbsRel"][3]) == (None, None, None)

    perceiver = Perceiver("depth-nano", 346, 260)
    alone = evaluate(perceiver, islice(SimulationOptions(duration=0.2, lens=1.5).sequences(), 1))
    assert table["AbsRel"][:2] == pytest.approx([x["AbsRel"] for x in alone.values()], abs=1e-3)
    assert perceiver.settings.focal_px == 1.5 * 346
