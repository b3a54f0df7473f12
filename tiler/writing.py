"""Writing a file without ever losing the one that was there."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

from tiler.errors import TilerError


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write all of `data` or nothing. A file that is there keeps its mode, and a link to it stays a link."""
    try:
        path = Path(path).expanduser()
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise TilerError(f"cannot write {path!s:.400}: {getattr(error, 'strerror', error)}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".tiler-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # a read-only file stays as it is
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
