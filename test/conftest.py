import pytest
import torch

from hmnet_ros.cli.main import main

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch, tmp_path):
    """An empty cache, and a release that is an empty folder."""
    monkeypatch.setenv("HMNET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HMNET_MODEL_URL", (tmp_path / "no-release").as_uri())


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """A generated bag of 0.8 s, with frames and labels."""
    path = tmp_path_factory.mktemp("generated") / "drive"
    assert main(["simulate", str(path), "--duration=0.8", "--seed=2"]) == 0
    return path
