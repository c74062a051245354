"""Test confirmation of arming, terminal prompts and station locks."""

import os
import select
import sys
from types import SimpleNamespace

import pytest

from foldline import api
from foldline.bringup.locks import lock_station
from foldline.bringup.operator_actions import OperatorAction
from foldline.bringup.station_lease import prompt_operator
from foldline.cell.station_config import load_station
from foldline.core.errors import DeviceError, InputError
from tests.helpers import write_rehearsal_station


@pytest.mark.parametrize("arm", [None, "", "another"])
def test_physical_station_requires_its_name_as_arm_option(tmp_path, arm):
    path = write_rehearsal_station(tmp_path, {"physical: false": "physical: true"})
    with pytest.raises(InputError, match="--arm rehearsal"):
        api.fold(path, arm=arm, out=tmp_path / "out")
    with pytest.raises(InputError, match="--arm rehearsal"):
        api.collect(path, arm=arm, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_prompt_operator_discards_input_typed_before_the_request(monkeypatch):
    keyboard_fd, terminal_fd = os.openpty()
    os.write(keyboard_fd, b"early\n")
    with os.fdopen(terminal_fd) as stdin:
        select.select([stdin], [], [], 5)
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=len, flush=lambda: os.write(keyboard_fd, b"asked\n")))
        assert prompt_operator("Stand clear.", OperatorAction.DROP_TRIAL_SHIRT) == "asked"
    os.close(keyboard_fd)


def test_lock_station_excludes_other_station_with_same_addresses(tmp_path):
    station = load_station(write_rehearsal_station(tmp_path, {"127.0.0.2": "127.0.7.2", "127.0.0.3": "127.0.7.3"}))
    with lock_station(station), pytest.raises(DeviceError, match=r"using the arm at 127\.0\.7\.2"):
        lock_station(station.model_copy(update={"name": "other"})).__enter__()
    with lock_station(station):
        pass
