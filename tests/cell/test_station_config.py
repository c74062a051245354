from functools import reduce
from operator import getitem

import pytest

from foldline.cell.station_config import Station
from foldline.core.config import parse_settings
from foldline.core.errors import InputError


def find_numeric_paths(data, path=()):
    """Yield the tuple of keys and indices of each non-zero number in the nested `data`, prefixed with `path`."""
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from find_numeric_paths(value, (*path, key))
    elif type(data) in (int, float) and data != 0:
        yield path


def test_station_rejects_each_numeric_setting_scaled_by_1000(station):
    data = station.model_dump(mode="json")
    data["left"] |= {"tilt_deg": [1, 1], "tool_offset_m": [0.002, 0.002, 0.002]}
    data["obstacles"] = [{"start_m": [0.1, 0.6, 0.1], "end_m": [0.1, 0.6, 1.0], "radius_m": 0.02}]
    parse_settings(Station, data, "station.yaml")
    paths = list(find_numeric_paths(data))
    assert len(paths) > 50
    for *parent_path, key in paths:
        parent = reduce(getitem, parent_path, data)
        value = parent[key]
        parent[key] = 1000 * value
        name = ".".join(map(str, [*parent_path, key]))
        with pytest.raises(InputError, match=rf"'{name}' is .*nearest valid value is -?\d"):
            parse_settings(Station, data, "station.yaml")
        parent[key] = value


@pytest.mark.parametrize(
    ("section", "update", "message"),
    [
        ("jaws", {"opening_m": 5}, r"nearest valid value is 0\.2"),
        ("jaws", {"finger_length_m": 0.25}, r"finger_length_m is 0\.25"),
        ("camera", {"focal_px": 3.6}, "nearest valid value is 20"),
        ("camera", {"eye_m": [0, 0, 1], "target_m": [0, 0, 1]}, "from eye_m"),
        ("limits", {"joint_acceleration_rad_s2": 80}, "nearest valid value is 10"),
        ("limits", {"table_clearance_m": 0.0005}, r"nearest valid value is 0\.002"),
        ("limits", {"workspace_m": [[1, 1, 1], [-1, -1, 0]]}, "first corner of workspace_m"),
    ],
)
def test_station_rejects_implausible_settings(station, section, update, message):
    data = station.model_dump(mode="json")
    data[section] |= update
    with pytest.raises(InputError, match=message):
        parse_settings(Station, data, "station.yaml")
