"""Validate all of params.yaml and the station file before any other stage runs."""

from pathlib import Path

from foldline.core.errors import InputError
from foldline.pipeline.params.schema import check_params

try:
    check_params(Path("params.yaml"))
except InputError as error:
    raise SystemExit(str(error)) from None
Path("build/params_checked").write_text("ok\n")
