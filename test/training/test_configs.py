"""Recipes from YAML files and options, and the settings that each kind of run accepts."""

import shlex

import pytest
from dataset_writers import LAYOUTS, pictures_with_maps, tracking_dataset, white_cards

from hmnet_ros.cli.main import main
from hmnet_ros.errors import SettingError
from hmnet_ros.training.configs import CONFIGS, read_config
from hmnet_ros.training.trainer import Trainer


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs `hmnet train` up to its first iteration. Small datasets have the names used below."""
    monkeypatch.setattr(Trainer, "run", Trainer.close)
    writers = LAYOUTS | {
        "pictures": white_cards,
        "videos": lambda at: tracking_dataset(at)[0],
        "maps": pictures_with_maps,
    }

    def start(options):
        words = shlex.split(options)
        if "--dataset" in words:
            (tmp_path / "data").mkdir()
            place = words.index("--dataset") + 1
            words[place] = str(writers[words[place]](tmp_path / "data"))
        return main(["train", str(tmp_path / "run"), *words])

    return start


COMPANIONS = {
    "adapt": "--dataset gen1",
    "det-nano": "--start-from det-nano --dataset pictures --classes ''",
    "seg-nano": "--start-from nano --dataset maps",
    "depth-nano": "--start-from nano --dataset maps",
    "track-nano": "",
} | {name: f"--dataset {name} --start-from '' --variant nano" for name in LAYOUTS}
"""The options that go with the bundled configs, by the start of their names."""


@pytest.mark.parametrize("name", CONFIGS)
def test_every_setting_of_a_bundled_config_applies(name, start, caplog, capsys):
    (options,) = (text for prefix, text in COMPANIONS.items() if name.startswith(prefix))
    assert start(f"--config {name} {options}") == 0
    assert "applies only" not in caplog.text + capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--zoom 2", "zoom=2.0 applies only to an HMNet with a dataset of event recordings"),
        ("--sky-weight 1", "sky_weight=1.0 applies only to --task depth"),
        ("--task tracking --readout 64", "readout=64 applies only to an HMNet"),
        ("--task tracking --dataset videos --rig drive", "rig=drive applies only to generated"),
        ("--task depth --dataset mvsec --least-box 5", "applies only to --task detection"),
        ("--dataset gen1 --replays 9 --classes car", "pictures; replays=9.0 applies only"),
        ("--start-from det-nano --variant B3", "variant=B3 applies only without start_from"),
        ("--freeze-encoder", "applies only to the mobile variant"),
        ("--config adapt --segments 3", "segments=3 applies only"),
        ("--workers -1", "workers must be a whole number from 0"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(options, cause, start, capsys, tmp_path):
    assert start(options) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_users_config_is_refused_likewise_unless_an_option_cancels_the_line(start, tmp_path):
    (tmp_path / "a.yaml").write_text("zoom: 2")
    assert start(f"--config {tmp_path}/a.yaml") == 1
    assert start(f"--config {tmp_path}/a.yaml --zoom 1") == 0


def test_a_bundled_config_only_warns_of_what_does_not_apply(start, caplog, capsys):
    assert start("--config adapt") == 0
    assert "zoom=1.6 applies only" in caplog.text + capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_read_as_people_save_it(encoding, tmp_path):
    text = "# Zürich\r\n\r\nlearning-rate : 2e-4 \r\nfreeze_norm: True\r\ndataset: 007\r\n\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    expected = {"learning_rate": 2e-4, "freeze_norm": True, "dataset": "007"}
    assert read_config(str(tmp_path / "a.yaml")) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("batch = 4", "must hold lines such as"),
        ("bacth: 4", "did you mean batch"),
        ("batch: 4\nbatch: 8", "line 2: batch must have one value"),
        ("learning_rate: 0,001", "line 1: learning_rate must be a number"),
        ("batch: [4", "is not YAML"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(text, cause, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SettingError, match=cause):
        read_config(str(tmp_path / "a.yaml"))
