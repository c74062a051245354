"""Test validation of station files that declare a real station which is not physical."""

import pytest

from foldline.cell.station_config import load_station
from foldline.core.errors import InputError
from tests.helpers import write_rehearsal_station


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ur, host: 127.0.0.3", "ur, host: 192.0.2.1", "valid only with loopback.*right arm is at 192.0.2.1"),
        ("robotiq, host: 127.0.0.2", "robotiq, host: localhost", "valid only with loopback.*left gripper"),
        ("robotiq, host: 127.0.0.2", "other", "valid only with loopback"),
        ("http://127.0.0.2", "http://127.0.0.2@192.0.2.1", "valid only with loopback.*left gel"),
        ("physical: false", "", "'physical: true' or 'physical: false'"),
        ("physical: false", "physical: no", "'physical' is 'no'"),
        ("kind: real", "kind: simulated", "simulated station has no devices"),
    ],
)
def test_load_station_rejects_rehearsal_that_could_reach_a_robot(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_station(write_rehearsal_station(tmp_path, {old: new}))
