import numpy as np
import pytest

from reid import ReidError
from reid.data.video.mot import read_mot_file
from reid.data.video.ultralytics import OTHER_CLASS, read_label_directory


@pytest.fixture
def read_mot_text(tmp_path):
    def read_text(text):
        (tmp_path / "tracks.txt").write_bytes(text.encode())
        return read_mot_file(tmp_path / "tracks.txt")

    return read_text


@pytest.fixture
def read_labels(tmp_path):
    def read_files(text_by_name):
        (tmp_path / "labels").mkdir()
        for name, text in text_by_name.items():
            (tmp_path / "labels" / name).write_text(text)
        return read_label_directory(tmp_path, "gate_1")

    return read_files


@pytest.mark.parametrize(
    "text",
    [
        "1,7,10.5,20,30,40,0.9,-1,-1,-1\n2,8,11,21,31,41,0.8,-1,-1,-1\n",
        "\ufeff1, 7, 10.5, 20, 30, 40\r\n\r\n,,,,,\r\n2, 8, 11, 21, 31, 41",
        "1 7  10.5 20 30 40 -1\n2 8 11 21 31 41 -1 \n",
        "1;7;10,5;20;30;40;0,9\n2;8;11;21;31;41;0,8\n",
        '"1"\t"7"\t"10.5"\t"20"\t"30"\t"40"\n2\t8\t11\t21\t31\t41\n',
        "1.0e+00,7.000,1.05e+01,20,30,40\n2.0e+00,8.000,11,21,31,41\n",
        "0,7,10.5,20,30,40\n1,8,11,21,31,41\n",
        "Gate\nFrame,ID,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n1,7,10.5,20,30,40,1,0,0,0\n2,8,11,21,31,41,1,0,0,0",
        "track_id,frame,x1,y1,x2,y2\n7,1,10.5,20,40.5,60\ntrack_id,frame,x1,y1,x2,y2\n8,2,11,21,42,62\n",
        "y,x,height,width,top,left,id,frame\n-1,-1,40,30,20,10.5,7,1\n-1,-1,41,31,21,11,8,2\n",
        "frame,id,x,y,w,h\n1,7,10.5,20,30,40\n2,8,11,21,31,41\n",
    ],
)
def test_read_mot_file_returns_same_boxes_for_format_variants(read_mot_text, text):
    boxes = read_mot_text(text)
    assert (boxes.frames.tolist(), boxes.tracks.tolist()) == ([1, 2], [7, 8])
    assert boxes.corners.tolist() == [[10.5, 20, 40.5, 60], [11, 21, 42, 62]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no boxes"),
        ("1,7,10,20,30\n", "no boxes"),
        ("1,7,10,20,30,40\n2,7,10\n", "line 2: 3 values"),
        ("1,7,10,20,30\n2,7,10,20,30,40\n", "line 1"),
        ("1,7,nan,20,30,40\n2,7,10,20,30,40\n", "line 1: the left 'nan'"),
        ("1,7,10,20,30,40\n\n2,7,10,20,inf,40\n", "line 3: the width 'inf'"),
        ("0 0.5 0.5 0.1 0.3 7\n", "the id '0.5' is not an integer"),
        ("1e300,7,10,20,30,40\n", "the frame '1e300' is not an integer"),
        ("-1,7,10,20,30,40\n", "negative"),
        ("999;7;10;20;30;40\n1.000;7;10;20;30;40\n", "line 2: the frame '1.000' is ambiguous"),
        ("frame,id,cx,cy,w,h\n1,7,10,20,30,40\n", "not a known header"),
    ],
)
def test_read_mot_file_reports_cause_for_invalid_file(read_mot_text, text, message):
    with pytest.raises(ReidError, match=message):
        read_mot_text(text)


@pytest.mark.parametrize("score", ["", "0.9 "])
def test_read_label_directory_selects_video_class_and_tracks(read_labels, score):
    boxes = read_labels(
        {
            "gate_1_10.txt": f"0 0.5 0.5 0.2 0.4 {score}3\n2 0.1 0.1 0.1 0.1 {score}4\n",
            "gate_1_9.txt": f"0 0.5 0.5 0.2 0.4 {score}\n",
            "gate_2_1.txt": f"0 0.5 0.5 0.2 0.4 {score}5\n",
        }
    )
    assert (boxes.frames.tolist(), boxes.tracks.tolist(), boxes.skipped_counts) == ([9, 10], [-1, 3], {OTHER_CLASS: 1})
    np.testing.assert_array_equal(boxes.clip_to_frame(200, 100).corners[1], [80, 30, 120, 70])


@pytest.mark.parametrize(
    ("text_by_name", "message"),
    [
        ({"classes.txt": "person"}, "no label files"),
        ({"a_1.txt": "", "b_1.txt": ""}, "videos a, b, and none for gate_1"),
        ({"gate_1_1.txt": "\n"}, "empty"),
        ({"gate_1_1.txt": "0 0.5 0.5 0.2 0.4"}, "no track ids"),
        ({"gate_1_1.txt": "0 0.5 0.5 0.2 0.4 0.93"}, "no track ids"),
        ({"gate_1_1.txt": "0 50 50 20 40 1"}, "line 1: expected"),
        ({"gate_1_1.txt": "0" + " 0.5" * 10 + " 1"}, "detection model"),
    ],
)
def test_read_label_directory_reports_cause_for_invalid_labels(read_labels, text_by_name, message):
    with pytest.raises(ReidError, match=message):
        read_labels(text_by_name)
