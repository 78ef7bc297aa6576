import pytest

from reid.data.crop_table import CropTable
from reid.data.labels import find_label_errors


@pytest.mark.parametrize(
    ("column", "labels", "message"),
    [
        ("cameras", ["01", "1"], "differ only in spelling"),
        ("cameras", ["Cam_1", "cam01"], "differ only in spelling"),
        ("cameras", ["c2", "2"], "differ only in spelling"),
        ("ids", ["81.0", "81"], "differ only in spelling"),
        ("ids", ["Zoë", "zoe\u0308"], "differ only in spelling"),
        ("tracks", ["7,0", "007"], "differ only in spelling"),
        ("ids", ["nan", "7"], "missing value"),
        ("ids", ["1.23457E+11", "7"], "rounded"),
        ("cameras", ["x" * 100_000, "7"], "longer than 256"),
    ],
)
def test_find_label_errors_reports_unreliable_labels(column, labels, message):
    (error,) = find_label_errors(CropTable.from_columns(["a", "b"], **{column: labels}))
    assert message in error
    assert len(error) < 400


@pytest.mark.parametrize("labels", [["-1", "1"], ["1_11", "11_1"], ["1.5", "1.05"], ["10", "1"], ["Nan", "c1", "1"]])
def test_find_label_errors_accepts_distinct_identities(labels):
    assert not find_label_errors(CropTable.from_columns(labels, ids=labels))
