"""Atomic writes, text files and format versions."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from reid.utils.errors import ReidError, WriteError
from reid.utils.process_group import is_main_process, wait_for_all_ranks

StrPath = str | Path

FORMAT_VERSIONS = {
    "model": 2,
    "policy": 1,
    "run": 1,
    "checkpoint": 2,
    "search": 3,
    "index": 2,
    "embeddings": 2,
    "videos": 1,
    "held-out": 1,
}
MAX_TEXT_BYTES = 64 * 2**20
TEMPORARY_FILE_GLOB = ".*.partial"


def make_header(kind: str) -> dict[str, Any]:
    """Return the format name and current version that every stored file of `kind` carries."""
    return {"format": f"reid-{kind}", "version": FORMAT_VERSIONS[kind]}


def validate_header(header: object, kind: str, path: Path) -> None:
    """Refuse a file of another kind, or one from a later release."""
    expected = make_header(kind)
    if not isinstance(header, Mapping) or header.get("format") != expected["format"]:
        raise ReidError(f"{path} is not a {kind} file of reid: it lacks the format name '{expected['format']}'.")
    if not isinstance(header.get("version"), int | float):
        raise ReidError(f"{path} must give its format version as a number, not {header.get('version')!r}.")
    if header["version"] not in range(1, expected["version"] + 1):
        raise ReidError(
            f"{path} has {kind} format version {header.get('version')}, and this release reads up to "
            f"version {expected['version']}. Upgrade reid."
        )


def compute_digest(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]


def check_output_file(
    path: Path, suffix: str, is_replaceable: Callable[[Path], bool], inputs: Iterable[StrPath] = ()
) -> None:
    """Refuse an output `path` that lacks `suffix`, is one of `inputs`, or holds content that must not be replaced.

    `is_replaceable` tells whether an existing file is an earlier output of the same type.
    """
    if not path.name.lower().endswith(suffix):
        raise ReidError(f"The output {path} must end in {suffix}.")
    if not path.exists():
        return
    if any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise ReidError(f"The output {path} is also an input, and would be overwritten. Choose another name.")
    if not path.is_file() or (path.stat().st_size and not is_replaceable(path)):
        raise ReidError(f"{path} exists and is not an earlier output of this command. Choose another name.")


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    write_with(path, lambda stream: stream.write(content))


def write_with(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Write `path` atomically, through a temporary file whose name is unique to this call. Only rank 0 writes."""
    wait_for_all_ranks()  # a slower rank may not yet have seen that the file is absent
    if is_main_process():
        temporary_path = path.with_name(TEMPORARY_FILE_GLOB.replace("*", uuid.uuid4().hex))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with temporary_path.open("xb") as stream:
                    write(stream)
                    stream.flush()
                    os.fsync(stream.fileno())
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)
        except OSError as error:
            raise make_write_error(path, error) from None
    wait_for_all_ranks()


def remove_empty_directories(directories: Iterable[Path]) -> None:
    """Remove `directories` in order, up to the first that is not empty."""
    with suppress(OSError):
        for directory in directories:
            directory.rmdir()


def make_write_error(path: Path, error: OSError) -> WriteError:
    return WriteError(f"Cannot write {path}: {error.strerror or error}. Fix that and run the command again.")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise ReidError(f"{path} is larger than {max_bytes / 2**20:g} MiB, the limit for such a file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ReidError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ReidError(f"Cannot read {path}: {error.strerror}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ReidError(f"{path} is not valid JSON: {error}.") from None
