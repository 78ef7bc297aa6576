"""Identification of a file by its signature, for error messages about a file of the wrong type."""

import re
import zipfile
from pathlib import Path

SIGNATURE_LENGTH = 512
LEGACY_CHECKPOINT = "a PyTorch checkpoint in the legacy format"
ZIP_CHECKPOINT = "a PyTorch checkpoint"
TRAINING_CHECKPOINT = "a training checkpoint of an unfinished reid run"
SAFETENSORS = "a safetensors file"
NUMPY_ARCHIVE = "a NumPy .npz file"
MATLAB = "a MATLAB .mat file"
ONNX = "an ONNX file"
ZIP_ARCHIVE = "a ZIP archive"
TAR_ARCHIVE = "a tar archive"
GZIP_ARCHIVE = "a gzip archive"
PNG = "a PNG image"

SIGNATURES = {
    rb"PK\x03\x04": ZIP_ARCHIVE,
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19": LEGACY_CHECKPOINT,
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb".{4}\x00{4}\{": SAFETENSORS,
    rb"\x08[\x03-\x1f][\x12\x3a]": ONNX,
    rb"\x93NUMPY": "a NumPy .npy file",
    rb"MATLAB 7\.3|\x89HDF": "an HDF5 file, such as a MATLAB 7.3 file",
    rb"MATLAB ": MATLAB,
    rb"\x1f\x8b": GZIP_ARCHIVE,
    rb".{257}ustar": TAR_ARCHIVE,
    rb"7z\xbc\xaf|Rar!": "a compressed archive",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file",
    rb"%PDF": "a PDF file",
    rb"\x89PNG": PNG,
    rb"\xff\xd8\xff": "a JPEG image",
    rb"GIF8[79]a": "a GIF image",
    rb".{4}ftypavi[fs]": "an AVIF image",
    rb".{4}ftyp(he[iv][cxms]|mif1|msf1)": "a HEIC image",
    rb".{4}ftyp|\x1aE\xdf\xa3|RIFF.{4}AVI ": "a video",
    rb"version https://git-lfs": "a Git LFS pointer whose content was not downloaded",
    rb"(?i)\s*<(!doctype html|html)": "an HTML page",
}


def identify_file_type(path: Path) -> str | None:
    """Return a phrase such as `an ONNX file`, or None if the signature of `path` is unknown."""
    with path.open("rb") as stream:
        head = stream.read(SIGNATURE_LENGTH)
    file_type = next((name for signature, name in SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
    return _identify_zip_content(path) if file_type == ZIP_ARCHIVE else file_type


def _identify_zip_content(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if pickle_name := next((name for name in names if name.endswith("/data.pkl")), None):
                with archive.open(pickle_name) as stream:
                    is_ours = b"reid-checkpoint" in stream.read(SIGNATURE_LENGTH)
                return TRAINING_CHECKPOINT if is_ours else ZIP_CHECKPOINT
    except Exception:  # zipfile and its decompressors have no common exception type
        return "a truncated or damaged ZIP file"
    if "xl/workbook.xml" in names or "content.xml" in names:
        return "a spreadsheet workbook"
    return NUMPY_ARCHIVE if names and all(name.endswith(".npy") for name in names) else ZIP_ARCHIVE
