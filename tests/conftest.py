"""Tests of every package share these fixtures."""

import os
from pathlib import Path

import pytest

from foldline.cell.station_config import Station
from foldline.core.config import load_settings
from foldline.garments.classes.shirt import ShirtShape
from foldline.garments.fabric import Fabric
from foldline.garments.garment import Garment
from tests.helpers import ROOT


@pytest.fixture(scope="session")
def station():
    return load_settings(Station, ROOT / "robot_jobs/stations/simulated.yaml")


@pytest.fixture(scope="session")
def shirt():
    return Garment.from_shape("shirt", ShirtShape(sleeve_length_m=0.22), Fabric())


@pytest.fixture(scope="session")
def real_data():
    if "FOLDLINE_REAL_DATA" not in os.environ:
        pytest.skip("FOLDLINE_REAL_DATA does not name a directory of real recordings")
    return Path(os.environ["FOLDLINE_REAL_DATA"])
