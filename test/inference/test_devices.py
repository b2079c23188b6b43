import pytest
import torch

from hmnet_ros.common.options import ModelOptions
from hmnet_ros.errors import SettingError
from hmnet_ros.inference.devices import choose_device, place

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
    assert [place("auto", model).device for model in ("det-nano", "gen1-b1")] == ["cpu", "cuda"]
    assert choose_device("auto").type == "cuda"


@pytest.mark.parametrize(("failure", "cause"), [(OLD_DRIVER, "too old"), (NO_KERNELS, "no kernel")])
def test_a_gpu_that_does_not_work_is_passed_over_or_named_in_one_line(gpu, failure, cause):
    gpu.append(failure)
    assert place("auto", "gen1-b1").device == "cpu"
    with pytest.raises(SettingError, match=rf"\A.*{cause}.*set device to cpu\Z"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("name", "exported", "expected"),
    [
        ("auto", True, ("cpu", False)),
        ("cuda", False, ("cuda", False)),
        ("cuda:1", True, ("cuda:1", True)),
        ("CUDAExecutionProvider", False, ("cuda", True)),
        ("TensorRT", False, ("tensorrt", True)),
        ("openvino:GPU", True, ("openvino:GPU", True)),
    ],
)
def test_a_device_is_torchs_or_a_provider_of_onnx_runtime(gpu, tmp_path, name, exported, expected):
    assert place(name, tmp_path if exported else "nano") == expected


@pytest.mark.parametrize("name", ["tpu", "cpu:1", "tensorrt:GPU", "AzureExecutionProvider", ""])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(SettingError, match="device must be"):
        place(name, "nano")
