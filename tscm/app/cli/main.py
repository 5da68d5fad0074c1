"""The `tscm` command: its process, its errors and its exit codes. Nothing heavy is imported until it runs."""

import atexit
import contextlib
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tscm._util.errors import InputError
from tscm.app.cli import terminal
from tscm.app.cli.options import parse

FAILED, BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Without `argv`, the process is the command's own to set up."""
    if argv is None:
        _set_up_process()
    notices = terminal.NoticeHandler()
    logging.getLogger("tscm").addHandler(notices)
    try:
        options = parse(argv)
        from tscm.app.cli import commands

        commands.run(options)
        sys.stdout.flush()
    except InputError as error:
        terminal.notice(f"tscm: {error}")
        return BAD_INPUT
    except MemoryError:
        terminal.notice("tscm: There is not enough memory for this many rows and columns. Take fewer.")
        return BAD_INPUT
    except KeyboardInterrupt:
        terminal.notice("tscm: Stopped.")
        return INTERRUPTED
    except OSError as error:  # files raise InputError, so this is standard output or a cluster
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
        if isinstance(error, BrokenPipeError):
            return BROKEN_PIPE
        terminal.notice(f"tscm: {error}")
        return FAILED
    finally:
        logging.getLogger("tscm").removeHandler(notices)
    return 0


def _set_up_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and tracing make many objects and little garbage, and none need be sought on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _stop_if_interrupted
    with contextlib.suppress(OSError, RuntimeError):  # without a cache, every run compiles
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tscm")
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(cache, os.W_OK):
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _stop_if_interrupted(ignored: Any) -> None:
    """Python drops a Ctrl-C that lands in a callback of the garbage collector, and JAX has one."""
    if issubclass(ignored.exc_type, KeyboardInterrupt):
        terminal.notice("tscm: Stopped.")
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(ignored)
