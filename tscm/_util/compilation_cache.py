"""Compiled programs on disk: their folder, and JAX's cache in the processes that tscm itself starts."""

import contextlib
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_FAILURE = "Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def cache_folder() -> Path | None:
    """The user's own folder of compiled programs, if one can be had. An empty `TSCM_CACHE_DIR` turns it off.

    What it holds is run, so a folder that another user could write to is not used.
    """
    with contextlib.suppress(OSError, RuntimeError):  # without a cache, every process compiles
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tscm")
        name = os.environ.get("TSCM_CACHE_DIR", str(usual))
        if name:
            folder = Path(name)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
            return folder if private and os.access(folder, os.W_OK) else None
    return None


def use_cache() -> None:
    """Have JAX keep every program that it compiles in that folder, unless it was told of another."""
    if folder := cache_folder():
        os.environ.setdefault(_FOLDER, str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    heal_cache()


def heal_cache() -> None:
    """From now on, delete a program's entries when JAX warns that one is damaged.

    JAX writes an entry in place and never over another, so one that a kill or a full disk cut short would
    stay for good. Once it is gone, JAX stores the program that it compiles instead.
    """
    show = warnings.showwarning

    def show_or_heal(message: Warning | str, *details: Any, **more: Any) -> None:
        failure = re.match(_FAILURE, str(message))
        if not failure or _FOLDER not in os.environ:
            show(message, *details, **more)
            return
        for entry in Path(os.environ[_FOLDER]).glob(f"{glob.escape(failure[2])}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.filterwarnings("always", _FAILURE)
    warnings.showwarning = show_or_heal
