"""Test the motion skills on the simulated cell, with grasp targets from the ground-truth state."""

import pytest

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cell.station_config import load_station
from foldline.cloth.simulation import laid_flat
from foldline.core.seeds import make_rng
from foldline.evaluation.scripted import scripted_fold
from foldline.garments.classes.shirt import ShirtShape
from foldline.garments.fabric import Fabric
from foldline.garments.garment import Garment
from foldline.skills.manipulator import Manipulator
from foldline.trials.in_air_criteria import compute_half_fold_errors_m
from foldline.trials.tabletop_criteria import compute_coverage
from tests.helpers import ROOT


@pytest.mark.parametrize(("region", "sleeve_length_m"), [("shoulder", 0.22), ("bottom", 0.22), ("shoulder", 0.55)])
def test_two_arms_tension_and_fold_a_shirt(station, region, sleeve_length_m):
    shirt = Garment.from_shape("shirt", ShirtShape(sleeve_length_m=sleeve_length_m), Fabric())
    assert scripted_fold(station, shirt, region, make_rng(0))[0]


def test_short_shirt_is_folded_at_its_middle(station):
    shirt = Garment.from_shape("shirt", ShirtShape(length_m=0.44), Fabric())
    _, world = scripted_fold(station, shirt, "shoulder", make_rng(0))
    torso = shirt.mesh.torso
    assert min(compute_half_fold_errors_m(world.cloth.vertices_m[torso], shirt.mesh.flat_m[torso]))[0] < 0.03


@pytest.mark.parametrize("model", ["ur5", "ur5e"])
def test_fold_is_tensioned_by_camera_or_wrist_force_without_gels(station, shirt, model):
    mounts = {side: getattr(station, side).model_copy(update={"model": model}) for side in ("left", "right")}
    assert scripted_fold(station.model_copy(update={"gels": False, **mounts}), shirt, "bottom", make_rng("no gels"))[0]


@pytest.mark.long
@pytest.mark.parametrize("name", ["table-ur5e", "dobot-cr5"])
def test_shipped_station_tensions_and_folds_a_shirt(shirt, name):
    assert scripted_fold(load_station(ROOT / f"robot_jobs/stations/{name}.yaml"), shirt, "shoulder", make_rng(0))[0]


def test_manipulator_crumples_a_flat_shirt(station, shirt):
    with open_simulated_cell(station, shirt, make_rng("crumpling"), laid_flat(shirt)) as (cell, world):
        assert Manipulator(cell, None).crumple_garment(make_rng("crumpling"))
        world.sleep(1)
    assert compute_coverage(shirt, world.cloth.vertices_m) < 0.7
    assert world.cloth.vertices_m[:, 2].max() < 0.2
