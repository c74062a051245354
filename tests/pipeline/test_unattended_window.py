"""Test a job's unattended window."""

from datetime import date, datetime

import pytest

from foldline.orchestration.job_config import UnattendedWindow


@pytest.mark.parametrize(
    ("now", "expected_end_date"),
    [
        ("01-05 19:59", None),
        ("01-05 20:00", "01-06"),
        ("01-06 05:59", "01-06"),
        ("01-06 06:00", None),
        ("01-06 21:00", None),
    ],
)
def test_unattended_window_spans_midnight_and_expires(now, expected_end_date):
    window = UnattendedWindow(start="20:00", end="6:00", last_day=date(2030, 1, 5))
    expected_end = datetime.fromisoformat(f"2030-{expected_end_date} 06:00") if expected_end_date else None
    assert window.get_closing_time(datetime.fromisoformat(f"2030-{now}")) == expected_end
