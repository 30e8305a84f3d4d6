"""Write a file so that a crash leaves either the old contents or the new."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_drafts: set[Path] = set()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an error."""
    given, failure = Path(path), f"cannot write {os.fspath(path)}"
    if given.is_dir():
        raise IsADirectoryError(f"{failure}: it is a folder")
    if not given.resolve().parent.is_dir():
        raise FileNotFoundError(f"{failure}: its folder does not exist")
    try:
        if is_stream(given):
            contents = io.BytesIO()  # so that writers can seek, and a failure sends nothing
            yield contents
            given.write_bytes(contents.getbuffer())
        else:
            yield from _by_renaming(given.resolve())
    except OSError as error:
        # Python's message would name the draft, or no file at all. And a BrokenPipeError must not
        # pass for the harmless one of `jelm predict | head`.
        if error.errno is None:
            raise
        kind = OSError if isinstance(error, BrokenPipeError) else type(error)
        raise kind(f"{failure}: {error.strerror}") from error


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open file with no name, which cannot be replaced."""
    return path.exists() and not path.resolve().is_file()


def remove_drafts() -> None:
    """Remove the half-written files, for a process that exits without unwinding its stack."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()


def _by_renaming(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".jelm-{secrets.token_hex(8)}.tmp")
    _drafts.add(draft)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)
