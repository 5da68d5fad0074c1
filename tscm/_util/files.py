"""Reading text, and writing a file all at once so that a failure leaves what was there before."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tscm._util.errors import InputError

PathName = str | os.PathLike[str]
_unfinished: set[str] = set()  # the temporary folders of the writes that are under way


@contextmanager
def replacing(path: PathName) -> Iterator[Path]:
    """Yield a temporary path of the same name, which takes the place of `path` if the block ends well."""
    with _beside(path) as (target, folder):
        temporary = folder / Path(path).name
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def require_writable(path: PathName) -> None:
    """Raise now the error that `replacing(path)` would raise after long work."""
    with _beside(path):
        pass


def remove_unfinished() -> None:
    """Clear up after the writes that are under way, for a process that must exit without unwinding."""
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _beside(path: PathName) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and a temporary folder next to it."""
    try:
        target = Path(os.path.realpath(os.path.expanduser(path)))
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: the file is read-only.")
        with tempfile.TemporaryDirectory(prefix=".tscm-", dir=target.parent) as folder:
            _unfinished.add(folder)
            try:
                yield target, Path(folder)
            finally:
                _unfinished.discard(folder)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def read_text(path: PathName) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
