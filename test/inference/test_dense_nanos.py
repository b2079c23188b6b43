"""The bundled dense models, on drives that they were not trained on."""

import pytest

from hmnet_ros.cli.main import main


@pytest.mark.parametrize(("model", "sign"), [("seg-nano", 1), ("depth-nano", -1)])
def test_each_is_twice_as_good_as_the_training_average(model, sign, capsys):
    assert main(["eval", f"--model={model}", "--count=8", "--duration=0.2"]) == 0
    *ours, average = map(float, capsys.readouterr().out.splitlines()[1].split()[1:])
    assert all((figure / average) ** sign > 2 for figure in ours)
