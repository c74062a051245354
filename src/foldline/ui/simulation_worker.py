"""Run one plan on the simulated cell, as a subprocess whose argument is a directory with the plan and its options."""

import sys
from pathlib import Path

from foldline import api
from foldline.core.errors import FoldlineError
from foldline.core.io.files import read_json

PLAN_FILE = "plan.json"
OPTIONS_FILE = "options.json"
ERROR_FILE = "error.txt"


def run_request(directory: Path) -> None:
    """Run the plan in `directory` with its options. The message of an expected error is written to ERROR_FILE."""
    try:
        # With `simulated`, a real station supplies only its layout, so the page can never move a robot.
        api.imitate(directory / PLAN_FILE, simulated=True, **read_json(directory / OPTIONS_FILE))
    except FoldlineError as error:
        (directory / ERROR_FILE).write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    run_request(Path(sys.argv[1]))
