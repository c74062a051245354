"""These modules run the flows and `foldline serve` on Prefect.

Prefect starts its telemetry on import, so flows import this package first to apply the settings below.
"""

import os

_ENVIRONMENT_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # Warnings about unpushed commits then appear in a run's log.
    "PREFECT_LOGGING_EXTRA_LOGGERS": "foldline.workspace",
    # The temporary server's first start builds a database, which can exceed Prefect's default of 20 s.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}

for _name, _value in _ENVIRONMENT_DEFAULTS.items():
    os.environ.setdefault(_name, _value)
