"""Test the selection of the compute device, with mocks of torch's CUDA queries."""

from types import SimpleNamespace

import pytest
import torch

from foldline.bringup.diagnostics import diagnose_installation
from foldline.core.errors import InputError
from foldline.core.process.device_setting import DEVICE_VARIABLE
from foldline.learning import device_selection
from foldline.learning.compute import get_compute_device, has_bf16
from foldline.learning.device_selection import describe_compute_device, select_device

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
UNUSABLE_GPUS = [
    ({"capability": (6, 1)}, r"compute capability 6\.1, and torch \S+ needs at least 7\.5"),
    ({"free_gib": 0.5}, r"0\.5 GiB of free memory"),
    ({"error": "CUDA error: out of memory\nSearch for"}, "cuda:0 is out of memory"),
    ({"error": "CUDA error: no kernel image is available\nSearch for"}, r"no kernel image is available\."),
]


@pytest.fixture
def gpu(monkeypatch):
    """Return the mutable state of two mock GPUs."""
    state = SimpleNamespace(count=2, capability=(8, 6), free_gib=7, error="", current_device=None)

    def run_test_kernel(_device):
        if state.error:
            raise RuntimeError(state.error)

    mocks = {
        "is_available": lambda: state.count > 0,
        "device_count": lambda: state.count,
        "get_device_name": lambda _: "Mock GPU",
        "get_device_capability": lambda _: state.capability,
        "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"],
        "mem_get_info": lambda _: (state.free_gib * 2**30, 8 * 2**30),
        "set_device": lambda device: setattr(state, "current_device", device),
        "is_bf16_supported": lambda **_: True,
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(device_selection, "_run_test_kernel", run_test_kernel)
    monkeypatch.delenv(DEVICE_VARIABLE, raising=False)
    select_device.cache_clear()
    yield state
    select_device.cache_clear()


@pytest.mark.parametrize(
    ("setting", "expected"), [("", "cuda:0"), ("auto", "cuda:0"), ("cuda", "cuda:0"), ("cuda:1", "cuda:1")]
)
def test_get_compute_device_selects_gpu(gpu, monkeypatch, setting, expected):
    monkeypatch.setenv(DEVICE_VARIABLE, setting)
    assert get_compute_device() == gpu.current_device == torch.device(expected)
    assert describe_compute_device() == f"{expected} (setting: {setting or 'auto'}). Mock GPU, 7.0 of 8.0 GiB free."


def test_cpu_setting_ignores_gpu_and_its_precision(gpu, monkeypatch):
    monkeypatch.setenv(DEVICE_VARIABLE, "cpu")
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert get_compute_device().type == "cpu"
    assert gpu.current_device is None
    assert not has_bf16()


def test_auto_setting_uses_cpu_silently_without_gpu(gpu):
    gpu.count = 0
    assert describe_compute_device().startswith("cpu (setting: auto). No NVIDIA GPU")


@pytest.mark.parametrize(("state", "reason"), UNUSABLE_GPUS)
def test_auto_setting_falls_back_to_cpu_with_one_warning(gpu, state, reason):
    vars(gpu).update(state)
    with pytest.warns(RuntimeWarning, match=reason):
        assert get_compute_device().type == "cpu"
    assert get_compute_device().type == "cpu"


@pytest.mark.parametrize(("state", "reason"), [*UNUSABLE_GPUS, ({"count": 0}, "No NVIDIA GPU")])
def test_cuda_setting_rejects_unusable_gpu(gpu, monkeypatch, state, reason):
    vars(gpu).update(state)
    monkeypatch.setenv(DEVICE_VARIABLE, "cuda")
    with pytest.raises(InputError, match=f"{reason}.*{DEVICE_VARIABLE}=cpu"):
        get_compute_device()


def test_doctor_reports_invalid_gpu_index(gpu, monkeypatch):
    monkeypatch.setenv(DEVICE_VARIABLE, "cuda:2")
    finding = next(finding for finding in diagnose_installation() if finding["check"] == "device")
    assert not finding["ok"]
    assert "The highest GPU index is 1." in finding["finding"]
