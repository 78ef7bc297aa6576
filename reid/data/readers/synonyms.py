"""The names that other tools give to our fields."""

import re

_SYNONYMS_BY_FIELD = {
    "path": "path filepath filename file image imagepath imagefile imagename img imgpath crop croppath",
    "id": "id pid identity identityid person personid personname globalid",
    "camera": "camera cam camid cameraid camname cameraname camno camerano cameranumber cameraindex",
    "split": "split subset set partition splitname",
    "track": "track trackid tracklet trackletid trackerid trackno tracknumber tid",
    "time": "time timestamp datetime seconds times timesec timeseconds timestamps timeutc",
}
FIELD_SYNONYMS = {synonym: field for field, synonyms in _SYNONYMS_BY_FIELD.items() for synonym in synonyms.split()}


def normalize_field_name(name: str) -> str:
    """Return `name` without letter case and punctuation, so that `Camera ID` and `camera_id` are equal."""
    return re.sub(r"[\W_]", "", name.casefold())
