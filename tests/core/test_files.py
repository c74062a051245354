"""Test atomic file writes."""

import pytest

from foldline.core.io.files import write_atomically


def test_write_atomically_preserves_existing_file_on_error(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(tmp_path / "file") as temporary_path:
        temporary_path.write_text("half")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
