"""Test CSV tables."""

import pandas as pd

from foldline.core.io.files import write_table
from foldline.core.io.tables import read_table


def test_write_table_escapes_formulas_and_round_trips(tmp_path):
    rows = [{"name": name, "x": "-1.5"} for name in ("=1+1", "@SUM(A1)", "-blue", "'90s, red")]
    write_table(tmp_path / "a.csv", pd.DataFrame(rows))
    stored = pd.read_csv(tmp_path / "a.csv")
    assert stored["name"].str.startswith("'").all() and (stored["x"] == -1.5).all()
    assert [row for _, row in read_table(tmp_path / "a.csv", ["name"])] == rows
