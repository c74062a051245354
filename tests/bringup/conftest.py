"""These fixtures support the tests that run the real drivers against emulators on loopback."""

import pytest

from foldline.bringup.emulated_cell import Rehearsal
from foldline.cell.station_config import load_station
from foldline.sim.emulators.server import CellEmulator
from tests.helpers import write_rehearsal_station


@pytest.fixture(scope="module")
def station_path(tmp_path_factory):
    """Write a station file with a CB3 and a Robotiq on the left, and an e-Series and a WSG-50 on the right."""
    return write_rehearsal_station(tmp_path_factory.mktemp("cell"), {"right: {model: ur5,": "right: {model: ur5e,"})


@pytest.fixture(scope="module")
def shared_rehearsal(station_path, shirt):
    with Rehearsal(load_station(station_path), shirt) as rehearsal:
        # A flat shirt comes to rest, after which the cloth solver needs no processor time.
        rehearsal.call_method(CellEmulator.replace_garment, shirt, ("flat",), flat=True)
        yield rehearsal


@pytest.fixture
def rehearsal(shared_rehearsal):
    shared_rehearsal.call_method(CellEmulator.reset)
    return shared_rehearsal
