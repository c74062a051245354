"""Load the homography from a station's camera images to its table plane."""

from foldline.cell.calibration.store import CalibrationStore, TableCalibration
from foldline.cell.station_config import Station
from foldline.core.errors import InputError
from foldline.core.geometry.camera import Homography


def load_table_homography(station: Station, size_px: tuple[int, ...]) -> Homography:
    """Return the homography from the camera pixels of `station` to table coordinates in metres.

    Raise InputError unless `size_px` is the camera's image size.
    """
    if station.devices is None:
        camera_size_px = station.camera.size_px
        homography = station.camera.pinhole.table_from_pixels
    else:
        table_map = CalibrationStore(station.devices.calibration).load_part(TableCalibration)
        camera_size_px = table_map.size_px
        homography = Homography.from_matrix(table_map.homography)
    if camera_size_px != size_px:
        raise InputError(
            f"The image is {_format_size(size_px)}, but the camera of '{station.name}' gives "
            f"{_format_size(camera_size_px)}. Use an image from that camera."
        )
    return homography


def _format_size(size_px: tuple[int, ...]) -> str:
    return "x".join(map(str, size_px))
