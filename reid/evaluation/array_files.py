"""Reading of .npz and .mat files, with their declared sizes checked before any array is allocated."""

import math
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import psutil

from reid.utils import file_types
from reid.utils.errors import ReidError


def read_arrays(path: Path, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Return the arrays in the file `path` by name. For an .npz file, `names` restricts which arrays are read."""
    try:
        file_type = file_types.identify_file_type(path)
        if file_type == file_types.NUMPY_ARCHIVE:
            return _read_npz(path, names)
        if file_type == file_types.MATLAB:
            return _read_mat(path)
    except ReidError:
        raise
    except Exception as error:  # the parsers and their decompressors have no common exception type
        raise ReidError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    raise ReidError(
        f"Cannot read {path}: it is {file_type or 'empty or of an unknown type'}. Features must be an .npz file, or a "
        ".mat file up to version 7."
    )


def _read_npz(path: Path, names: Collection[str] | None) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        _check_fits_in_memory(sum(entry.file_size for entry in archive.infolist()), path)
        for entry in archive.infolist():
            _check_declared_size(archive, entry, path)
    arrays = {}
    with np.load(path) as content:
        for name in content:
            if names is not None and name not in names:
                continue
            try:
                arrays[name] = content[name]
            except ValueError:  # pickled objects are never loaded; the placeholder fails validation if it is used
                arrays[name] = np.array(None)
    return arrays


def _check_declared_size(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> None:
    """Raise an error if the .npy header of `entry` declares more data than the entry holds."""
    with archive.open(entry) as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    declared_byte_count = math.prod(shape) * max(dtype.itemsize, 1)
    if not dtype.hasobject and declared_byte_count > entry.file_size:
        raise ReidError(f"{path} is damaged: {entry.filename} declares the shape {shape}, but holds less data.")


def _read_mat(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import loadmat, whosmat

    element_count = sum(math.prod(shape) for _, shape, _ in whosmat(path, appendmat=False))
    _check_fits_in_memory(element_count * np.dtype(np.float64).itemsize, path)
    return {name: value for name, value in loadmat(path, appendmat=False).items() if isinstance(value, np.ndarray)}


def _check_fits_in_memory(byte_count: int, path: Path) -> None:
    if byte_count > psutil.virtual_memory().total:
        raise ReidError(f"The arrays in {path} take {byte_count / 2**30:.0f} GiB, more than this machine's memory.")
