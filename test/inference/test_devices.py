import pytest
import torch

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.errors import SettingError
from hmnet_ros.inference.devices import choose_device

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update it"
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel"


@pytest.fixture
def gpu(monkeypatch):
    """A GPU that torch counts. Whatever is added to the list is how its kernels fail."""
    failures = []

    def ones(size, device):
        if failures:
            raise RuntimeError(*failures)
        return torch.zeros(size)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: OLD_DRIVER not in failures)
    return failures


def test_beside_a_gpu_the_default_detector_is_still_the_bundled_one_on_the_cpu(gpu):
    assert ModelOptions().model_name("detection") == "det-nano"
    assert [choose_device("auto", m).type for m in ("det-nano", "gen1-b1", None)] == [
        "cpu",
        "cuda",
        "cuda",
    ]


@pytest.mark.parametrize(("failure", "cause"), [(OLD_DRIVER, "too old"), (NO_KERNELS, "no kernel")])
def test_a_gpu_that_does_not_work_is_passed_over_or_named_in_one_line(gpu, failure, cause):
    gpu.append(failure)
    assert choose_device("auto", "gen1-b1").type == "cpu"
    with pytest.raises(SettingError, match=rf"\A.*{cause}.*set device to cpu\Z"):
        choose_device("cuda")
