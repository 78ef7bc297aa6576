"""Run a tracker on videos/gate.mp4 as its page says, and write the crops that it embedded and its features.

Usage: python run_tracker.py TRACKER PAGE_CODE PRINTED_SETTINGS, in a directory that holds the exported file.
Each tracker changes its process's global state, and BoxMOT needs another Python, so this is a program of its own.
"""

import os
import pickle
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(Path.cwd())}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import torch
import yaml

VIDEO = "videos/gate.mp4"
MOT_ROWS = np.loadtxt("videos/gate.txt", delimiter=",")
record = {"crops": [], "features": [], "track_ids": set(), "network_calls": []}


def refuse_network_access(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        record["network_calls"].append(event)
        raise OSError("the test allows no network access")


def get_detections(frame_number):
    """Return the drawn boxes of a frame as rows of left, top, right, bottom, score and class."""
    boxes = MOT_ROWS[MOT_ROWS[:, 0] == frame_number, 2:6]
    rows = [[left, top, left + width, top + height, 0.9, 0] for left, top, width, height in boxes]
    return np.array(rows, dtype=np.float32).reshape(-1, 6)


def record_track(track_id, bgr_crop, feature):
    record["track_ids"].add(int(track_id))
    record["crops"].append(bgr_crop[:, :, ::-1].tolist())
    record["features"].append(feature.tolist())


def cut_crop(frame, detection):
    left, top, right, bottom = detection[:4].astype(int)
    return frame[top:bottom, left:right]


def run_boxmot(page_code, settings):
    video, frame_number = cv2.VideoCapture(VIDEO), 0
    exec(settings, {})
    exec(page_code, namespace := {})
    tracker = namespace["tracker"]
    tracker.cmc = None  # on a plain background, camera motion compensation follows the people
    while (frame := video.read()[1]) is not None:
        frame_number += 1
        detections = get_detections(frame_number)
        for row in tracker.update(detections, frame):
            (track,) = (track for track in tracker.active_tracks if track.id == row[4])
            record_track(track.id, cut_crop(frame, detections[int(row[7])]), track.curr_feat)


def run_ultralytics(page_code, settings):
    import ultralytics

    detector = ultralytics.YOLO("yolo11n.yaml")  # untrained: the drawn boxes replace its detections
    detector.overrides["imgsz"] = 64
    default_settings = yaml.safe_load((ultralytics.utils.ROOT / "cfg/trackers/botsort.yaml").read_text())

    def insert_detections(predictor):
        predictor.results[0].update(boxes=torch.from_numpy(get_detections(predictor.dataset.frame)))

    def record_tracks(predictor):
        (tracker,), frame = predictor.trackers, predictor.results[0].orig_img
        detections = get_detections(predictor.dataset.frame)
        for track in tracker.tracked_stracks:
            detection = detections[int(track.idx)]
            if loads_model:  # it widens the box
                (crop,) = tracker.encoder._crop_detections(frame, ultralytics.utils.ops.xyxy2xywh(detection[None, :4]))
            else:
                crop = cut_crop(frame, detection)
            record_track(track.track_id, crop, track.curr_feat)

    detector.add_callback("on_predict_postprocess_end", insert_detections)
    detector.add_callback("on_predict_batch_end", record_tracks)
    if loads_model := "model" in default_settings:
        Path("tracker.yaml").write_text(yaml.safe_dump(default_settings | yaml.safe_load(settings)))
        detector.track(VIDEO, tracker="tracker.yaml")
    else:
        ultralytics.YOLO = lambda name: detector
        exec(page_code, {})


if __name__ == "__main__":
    sys.addaudithook(refuse_network_access)
    tracker_name, *texts = sys.argv[1:]
    {"boxmot": run_boxmot, "ultralytics": run_ultralytics}[tracker_name](*texts)
    Path("record.pickle").write_bytes(pickle.dumps(record))
