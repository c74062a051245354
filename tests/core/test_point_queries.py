"""Test the reader of point tables."""

import pytest

from foldline.core.errors import InputError
from foldline.core.io.point_queries import PointQuery, read_points
from foldline.core.io.tables import MAX_ROW_COUNT

POINTS_CSV = "image,x,y,box_x0,box_y0,box_x1,box_y1\nblå.jpg,10,20.5,1,2,30,40\nb/NA,3,4,,,,\n"


@pytest.mark.parametrize(
    "content",
    [
        POINTS_CSV.encode(),
        POINTS_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        POINTS_CSV.replace(",", ";").encode(),
        POINTS_CSV.replace(",", "\t").encode(),
        POINTS_CSV.replace(",", ", ").encode(),
        POINTS_CSV.replace("image,x,y", "Image,X,Y").replace("b/", "b\\").encode(),
        (POINTS_CSV + ",,,,,,\n\n").encode(),
        (POINTS_CSV + "Total,13,24.5,1,2,30,40\n").encode(),
        (POINTS_CSV + "\nGRAND TOTAL:,=SUM(B2:B3),,,,,\nAverage,6.5,12.25\n").encode(),
        ("Points mask shirts; x, in pixels,,,,,,\n\n" + POINTS_CSV).encode(),
        ("sep=;\r\n" + POINTS_CSV.replace(",", ";").replace("20.5", "20,5")).encode("utf-8-sig"),
        POINTS_CSV.replace("20.5", '"20,5"').replace("\n", ",\r").encode(),
    ],
)
def test_read_points_accepts_spreadsheet_dialects(tmp_path, content):
    (tmp_path / "points.csv").write_bytes(content)
    expected = [PointQuery(tmp_path / "blå.jpg", (10, 20.5), (1, 2, 30, 40)), PointQuery(tmp_path / "b/NA", (3, 4))]
    assert read_points(tmp_path / "points.csv") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,x\na.jpg,1\n", "no column 'y'"),
        ("image,x,y,box_x0\na.jpg,1,2,3\n", "no column 'box_y0'"),
        ("image,x,y,X\na.jpg,1,2,3\n", "two columns 'x'"),
        ("image,x,y\na.jpg,1,2\na.jpg,left,2\n", "line 3"),
        ("image,x,y\na.jpg,1,5,2\n", "more cells"),
        ("image,x,y\n,1,2\n", "image is missing"),
        ("image,x,y\na.jpg,inf,2\n", "not the numbers"),
        ("", "is empty"),
        ("image;x;y\na.jpg;1,234;2\n", "'1,234' may be a fraction or thousands"),
        ("image;x;y\na.jpg;1.234;2,5\n", "'1.234' may be a fraction or thousands"),
        ('image,x,y,note\na.jpg,1,2,"tall\nb.jpg,3,4,\n', "line 2.*quotation marks"),
        ("image,x,y,region,Region\na.jpg,1,2,body,collar\n", "two columns 'region'"),
        ("image,x,y\nblå.jpg,1,2\n", "Save it as 'CSV UTF-8'"),
        pytest.param("image,x,y\n" + "a,1,2\n" * (MAX_ROW_COUNT + 100), "more than 1,000,000 rows", id="long"),
    ],
)
def test_read_points_reports_cause_of_invalid_table(tmp_path, content, message):
    (tmp_path / "points.csv").write_text(content, "cp1252")
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "points.csv")
