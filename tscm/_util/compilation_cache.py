"""JAX's cache of compiled programs on disk, for the processes that tscm itself starts."""

import contextlib
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_FAILURE = "Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def use_cache() -> None:
    """Keep every compiled program in the user's cache folder, unless JAX was told of another."""
    with contextlib.suppress(OSError, RuntimeError):  # without a cache, every run compiles
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tscm")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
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
