import csv
import io
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from reid.data.readers import manifest, read_dataset
from reid.utils.errors import ReidError

START_TIME = datetime(2026, 1, 31, 23, 59, 58, tzinfo=UTC)


@pytest.fixture
def read_manifest_text(tmp_path):
    """Return a function that writes `text` as a manifest and returns its data set."""

    def write_and_read(text):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return read_dataset(tmp_path / "list.csv")

    return write_and_read


@pytest.fixture
def read_manifest_times(read_manifest_text):
    """Return a function that writes `times` as a manifest's column and returns the parsed seconds."""

    def write_and_read(times, separator=","):
        stream = io.StringIO()
        rows = ((f"{index}.jpg", "7", time) for index, time in enumerate(times))
        csv.writer(stream, delimiter=separator).writerows(
            [["Export of 31 January"], [], ["PATH", "Track", "Time"], *rows]
        )
        crops = read_manifest_text(stream.getvalue()).crops
        assert set(crops.tracks) == {"7"}
        return crops.times

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "path,id,camera,split\nx/a.jpg,0,door,train\nb.jpg,-1,,query\n",
        "\ufeffPath;ID;Camera;Split\r\nx\\a.jpg;0;door;\r\n;;;\r\n\r\nb.jpg;-1;;Query\r\n",
        "path,id,camera,split\nx/a.jpg,\uff10,door\xa0,\nb.jpg,-1,,query\n",
        "Site A, March\n\nsplit\tnote\tpath\tid\tcamera\nTRAIN\tok\tx/a.jpg\t0\tdoor\nquery\t\tb.jpg\t-1\n",
        'path, id, camera, split,\n"x/a.jpg", "0", door ,train,\npath, id, camera, split,\nb.jpg,-1,,query,',
        "path,id,camera,split\nx/a.jpg,0.0,door,\nb.jpg,-1.0,,query\n",
        "File\nimg_path,Identity,camid,subset\nx/a.jpg,0,door,training\nb.jpg,-1,,probe\n",
        'path,id,Camera ID,split,notes\nx/a.jpg,0,door,,"two\nlines"\nb.jpg,-1,,query,"5"" tall\n',
    ],
)
def test_read_manifest_returns_same_table_for_format_variants(text, read_manifest_text, tmp_path):
    crops = read_manifest_text(text).crops
    assert list(zip(crops.paths, crops.ids, crops.cameras, crops.splits, strict=True)) == [
        (str(tmp_path / "x/a.jpg"), "0", "door", "train"),
        (str(tmp_path / "b.jpg"), "-1", "", "query"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,id\na.jpg,1", "column 'path'"),
        ("path,split\na.jpg,holdout", "line 2: the split 'holdout'"),
        ("path,split\na.jpg,test\nb.jpg,gallery", "no query"),
        ("path,id\na,b.jpg,1", "more cells"),
        ("path,id\n,1", "path is empty"),
        ("path,id,camrea\na.jpg,1,2", "none named 'camera'"),
        ("path,id,source camera\na.jpg,1,2", "none named 'camera'"),
        ("path,label\na.jpg,person", "none named 'id'"),
        ("path,usage\na.jpg,query\nb.jpg,gallery", "'usage' of split names"),
        ("id,path,person_id\n1,a.jpg,7\n2,b.jpg,7", "numbers the rows"),
        ("path,id,id\na.jpg,1,2", "two columns"),
        ("path,cam,camid\na.jpg,1,2", "two columns for 'camera'"),
        ("path,id\n", "no images"),
        ('path,id\na.jpg,"ann\nb.jpg,bo\n', "line 2: .*unclosed quote"),
        ('path,notes\na.jpg,\nb.jpg,"tall\nc.jpg,\n', "line 3: .*unclosed quote"),
        ('path,notes\na.jpg,"tall\nb.jpg,short"\nc.jpg,\n', "line 2: .*unclosed quote"),
        pytest.param('path,notes\na.jpg,"tall\n' + "b.jpg,\n" * 30_000, "line 2: .*unclosed quote", id="long quote"),
    ],
)
def test_read_manifest_reports_cause_for_invalid_file(text, message, read_manifest_text):
    with pytest.raises(ReidError, match=message):
        read_manifest_text(text)


def test_describe_lists_synonyms_ignored_columns_and_skipped_rows(read_manifest_text):
    dataset = read_manifest_text("path,camid,split,notes\na.jpg,1,,x\na.jpg,1,,y\nb.jpg,2,val,\n")
    assert dataset.describe() == (
        "1 image; columns read: path, camid as camera, split; columns ignored: notes; "
        "1 left out: a repetition of an earlier row; 1 left out: in a validation split"
    )


def test_read_manifest_rejects_file_above_max_row_count(read_manifest_text, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_ROW_COUNT", 4)
    with pytest.raises(ReidError, match="more than 4 rows"):
        read_manifest_text("path\n" + "a.png\n" * 5)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "texts",
    [
        ("0.5", "1234.25", ""),
        ("0,5", "1234,25", ""),
        (",50", "1.234,25", " "),
        ("0.50", "1,234.25", ""),
        ("0,500", "1\xa0234,250", ""),
        ("5E-01", "1'234.25", ""),
        ("5,0e-01", "1,23425E+03", ""),
        ("00:00:00.5", "0:20:34,25", ""),
    ],
)
def test_read_manifest_parses_seconds_in_any_number_format(read_manifest_times, texts, separator):
    np.testing.assert_array_equal(read_manifest_times(texts, separator), [0.5, 1234.25, np.nan])


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y-%m-%d_%H-%M-%S",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M:%S,000",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M:%S",
        "%B %d, %Y, %H:%M:%S",
    ],
)
def test_read_manifest_parses_dates_in_any_unambiguous_format(read_manifest_times, date_format):
    date_times = [START_TIME + timedelta(seconds=offset) for offset in (0, 5, 43_205)]
    assert list(read_manifest_times(date_time.strftime(date_format) for date_time in date_times)) == [
        date_time.timestamp() for date_time in date_times
    ]


@pytest.mark.parametrize("date_format", ["%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M:%S %z"])
def test_read_manifest_applies_time_zones(read_manifest_times, date_format):
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (330, -480)]
    assert set(read_manifest_times(START_TIME.astimezone(zone).strftime(date_format) for zone in zones)) == {
        START_TIME.timestamp()
    }


def test_read_manifest_joins_separate_date_and_time_columns(read_manifest_text):
    assert read_manifest_text("path;Date;Time\na.jpg;31.01.2026;23:59:58").crops.times[0] == START_TIME.timestamp()


@pytest.mark.parametrize(
    ("texts", "separator", "message"),
    [
        (["01/02/2026 10:00:00"], ",", "line 4: .*day or the month"),
        (["31/01/2026 10:00:00", "01/30/2026 10:00:00"], ",", "line 4: .*another format"),
        (["1,250", "7"], ",", "may be 1250 or 1.25"),
        (["1.250", "7"], ";", "may be 1.25 or 1250"),
        (["1.5", "2,5"], ",", "another decimal mark"),
        (["1767312000000"], ",", "milliseconds"),
        (["1.76731E+09"], ",", "rounded"),
        (["46053.3958912037", "46054.5"], ",", "date in days"),
        (["31/01/2026 10:00"], ",", "no seconds"),
        (["59:58.5"], ",", "not a date and time"),
        (["12", "2026-01-31T10:00:00"], ",", "line 5: .*not a number"),
        (["2026-01-31T10:00:00", "2026-01-31T10:00:00+02:00"], ",", "time zone"),
        (["morning"], ",", "'morning' is not a date"),
    ],
)
def test_read_manifest_reports_cause_for_ambiguous_time(read_manifest_times, texts, separator, message):
    with pytest.raises(ReidError, match=message):
        read_manifest_times(texts, separator)
