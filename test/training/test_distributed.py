import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from dataset_writers import label_recording

from hmnet_ros.cli.main import main
from hmnet_ros.models.zoo import load_model
from hmnet_ros.training import distributed


def weights(path):
    return torch.cat([p.detach().flatten() for p in load_model(path).parameters()])


def test_two_processes_reach_the_weights_of_one(drive, tmp_path):
    """With this seed, two iterations are on the recording, and the third on generated scenes."""
    options = ["--config=adapt", "--iterations=3", "--optimiser=adamw", "--device=cpu"]
    options += [
        f"--dataset={label_recording(drive)}",
        "--segment-steps=28",
        "--crop=0.6",
        "--seed=2",
    ]
    assert main(["train", str(tmp_path / "one"), *options]) == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command = [
        *torchrun,
        "--master-addr=127.0.0.1",
        "-m",
        "hmnet_ros.cli",
        "train",
        tmp_path / "two",
    ]
    subprocess.run(
        [*command, *options, "--workers=1"],
        check=True,
        timeout=240,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    one, two = (weights(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    ratio = (two - one).norm() / (one - weights("det-nano")).norm()
    print(f"they differ by {ratio:.1e} of what they learned")
    assert ratio < 0.02
    # Adam would hide a wrong factor on the gradients, but not in its own averages of them.
    saved = (
        torch.load(tmp_path / name / "checkpoint.pt")["optimiser"][0] for name in ("one", "two")
    )
    one, two = (torch.cat([p["exp_avg"].flatten() for p in s["state"].values()]) for s in saved)
    print(f"their gradients differ by {(two - one).norm() / one.norm():.1e}")
    assert (two - one).norm() < 0.002 * one.norm()


def one_process_has_no_label(rank, folder):
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    model = torch.nn.ModuleList(torch.nn.Linear(1, 1, bias=False) for _ in range(3))
    total_loss = distributed.total_loss(model)
    for used in (1, 2):
        terms = partial(
            lambda layer: {} if rank else {"a": layer(torch.ones(1)).sum()}, model[used]
        )
        total_loss(terms)[0].backward()
    torch.save([layer.weight.grad.item() for layer in model], folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


@pytest.mark.skipif(torch.cuda.is_available(), reason="autograd's CUDA threads forbid a fork")
def test_a_process_without_labels_still_gets_the_mean_gradient(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    processes = torch.multiprocessing.start_processes(
        one_process_has_no_label, (tmp_path,), 2, join=False, daemon=True, start_method="fork"
    )
    assert any(processes.join(60) for _ in range(2)), "a process hangs"
    assert torch.load(tmp_path / "0.pt") == torch.load(tmp_path / "1.pt") == [0, 0.5, 0.5]
