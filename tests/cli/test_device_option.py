"""Test the `device` setting and GPU errors on the command line."""

import sys

import pytest

from foldline import api
from foldline.cli.main import main
from foldline.core.process.device_setting import DEVICE_VARIABLE, get_device_setting


def run_command(monkeypatch, variable, *arguments):
    monkeypatch.setenv(DEVICE_VARIABLE, variable)
    monkeypatch.setattr(sys, "argv", ["foldline", *arguments])
    with pytest.raises(SystemExit) as raised:
        main()
    return raised.value.code


@pytest.mark.parametrize(
    ("variable", "options", "source"),
    [("gpu", [], DEVICE_VARIABLE), ("cuda:-1", [], DEVICE_VARIABLE), ("", ["--device", "cuda:"], "--device")],
)
def test_invalid_device_exits_with_2(monkeypatch, capsys, variable, options, source):
    assert run_command(monkeypatch, variable, *options, "doctor") == 2
    assert capsys.readouterr().err.startswith(f"foldline: {source} must be auto, cpu, cuda or cuda:N")


def test_device_option_overrides_variable(monkeypatch, capsys):
    def report_setting(*_):
        return {"ok": True, "findings": [{"check": "device", "ok": True, "finding": get_device_setting().value}]}

    monkeypatch.setattr(api, "doctor", report_setting)
    assert run_command(monkeypatch, "cpu", "--device", "cuda:1", "doctor") == 0
    assert "cuda:1" in capsys.readouterr().out


def test_exhausted_gpu_memory_prints_one_message(monkeypatch, capsys):
    def fail_allocation(*_):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")

    monkeypatch.setattr(api, "doctor", fail_allocation)
    assert run_command(monkeypatch, "auto", "doctor") == 1
    [message] = capsys.readouterr().err.splitlines()
    assert "out of memory" in message
    assert f"{DEVICE_VARIABLE}=cpu" in message
