"""Write the log file of a real station's devices."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOG_FILE_NAME = "devices.log"
_LOGGER_NAMES = ("foldline.hardware", "foldline.cell", __name__.rpartition(".")[0])


@contextmanager
def log_devices(directory: Path) -> Iterator[None]:
    """Return a context manager that appends device log records to `devices.log` in `directory`.

    Records of level INFO and above are written.
    """
    directory.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(directory / LOG_FILE_NAME, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    previous_levels = {logger: logger.level for logger in map(logging.getLogger, _LOGGER_NAMES)}
    for logger in previous_levels:
        logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger, level in previous_levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)
        handler.close()
