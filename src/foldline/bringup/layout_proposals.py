"""Search for settings with which a station passes the checks of its arms that it fails."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from foldline.bringup.arm_checks import ArmCheck
from foldline.cell.pose_derivation import FOLD_TILTS_DEG, PoseDerivation, list_home_candidates_m, mirror_point
from foldline.cell.station_config import Station, get_outward_sign
from foldline.core.errors import FoldlineError
from foldline.core.gripper import SIDES

# New values, keyed like "hang_height_m" or "left.base_m".
Changes = dict[str, Any]
_HANG_HEIGHTS_M = np.arange(0.4, 1.21, 0.05).round(2).tolist()
_BASE_OUTWARD_OFFSETS_M = (0, -0.1, 0.1, -0.2, 0.2, -0.3)
_BASE_UPWARD_OFFSETS_M = (0, -0.1, 0.1, -0.2, 0.2, -0.3, 0.3, 0.45, -0.45)


def propose_changes(station: Station, checks: Sequence[ArmCheck]) -> Changes:
    """Return changes to `station` that fix as many of `checks` as the search can, and break none.

    The search is greedy: each failing check in turn gets the first candidate that passes.
    """
    changes: Changes = {}
    passing_checks = [check for check in checks if passes_check(station, check)]
    for check in checks:
        if check in passing_checks:
            continue
        for candidate in [{}, *_list_candidates(station, check.keys)]:
            changed_station = apply_changes(station, candidate)
            if all(passes_check(changed_station, required) for required in [check, *passing_checks]):
                station = changed_station
                changes |= candidate
                passing_checks.append(check)
                break
    return changes


def passes_check(station: Station, check: ArmCheck) -> bool:
    """Return whether `station` passes `check`."""
    try:
        check.run(station)
    except FoldlineError:
        return False
    return True


def apply_changes(station: Station, changes: Changes) -> Station:
    """Return a copy of `station` with `changes`."""
    for key, value in changes.items():
        side, _, name = key.rpartition(".")
        update = {side: getattr(station, side).model_copy(update={name: value})} if side else {name: value}
        station = station.model_copy(update=update)
    return station


def format_changes(changes: Changes) -> str:
    """Return `changes` as `key: value` pairs, with the values in YAML."""
    return ", ".join(f"{key}: {list(value) if isinstance(value, tuple) else value}" for key, value in changes.items())


def _list_candidates(station: Station, keys: Sequence[str]) -> list[Changes]:
    generators = {
        "home_m": _vary_homes,
        "hang_height_m": _vary_hang_height,
        "fold_height_m": _vary_fold,
        "base_m": _vary_bases,
    }
    try:
        return [candidate for key in keys for candidate in generators[key](station)]
    except FoldlineError:
        # An arm that cannot face the table has no poses to derive.
        return []


def _vary_homes(_: Station) -> Iterator[Changes]:
    for point_m in list_home_candidates_m():
        yield {f"{side}.home_m": mirror_point(side, point_m) for side in SIDES}


def _vary_hang_height(station: Station) -> Iterator[Changes]:
    derived_m = PoseDerivation(station.arms, station.limits.workspace_m).derive_hang_height_m()
    for height_m in [derived_m, *sorted(_HANG_HEIGHTS_M, key=lambda height_m: abs(height_m - derived_m))]:
        yield {"hang_height_m": height_m}


def _vary_fold(station: Station) -> Iterator[Changes]:
    """Yield the highest fold height of `station` for each tilt, starting with the highest of them."""
    derivation = PoseDerivation(station.arms, station.limits.workspace_m)
    heights_m = {tilt_deg: derivation.derive_fold_height_m([tilt_deg]) for tilt_deg in FOLD_TILTS_DEG}
    for tilt_deg in sorted(heights_m, key=lambda tilt_deg: -heights_m[tilt_deg]):
        yield {"fold_height_m": heights_m[tilt_deg], "fold_tilt_deg": tilt_deg}


def _vary_bases(station: Station) -> Iterator[Changes]:
    """Yield displacements of each base of `station` and of both, starting with the smallest."""
    offsets_m = sorted(product(_BASE_OUTWARD_OFFSETS_M, _BASE_UPWARD_OFFSETS_M), key=lambda pair: np.hypot(*pair))
    for (outward_m, upward_m), sides in product(offsets_m[1:], (SIDES[:1], SIDES[1:], SIDES)):
        bases_m = {
            side: np.add(getattr(station, side).base_m, (outward_m * get_outward_sign(side), 0, upward_m)).round(3)
            for side in sides
        }
        if all(base_m[2] >= 0 for base_m in bases_m.values()):
            yield {f"{side}.base_m": tuple(base_m.tolist()) for side, base_m in bases_m.items()}
