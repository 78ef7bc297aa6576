from reid.training.metrics import read_metrics, write_metrics


def test_write_metrics_modifies_open_file_in_place(tmp_path):
    path = tmp_path / "metrics.jsonl"
    write_metrics(path, "train", [{"step": 1}])
    with path.open("r+") as stream:
        write_metrics(path, "adapt", [{"step": 1}, {"step": 2}, {"step": 3}])
        assert len(stream.readlines()) == 4
        stream.write('{"stage": "ada')
    write_metrics(path, "adapt", [{"step": 1}, {"step": 5}])
    assert [row["step"] for row in read_metrics(path)] == [1, 1, 5]
