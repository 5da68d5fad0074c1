"""The `tscm` command: its process, its errors and its exit codes. Nothing heavy is imported until it runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from tscm._util.compilation_cache import use_cache
from tscm._util.errors import InputError
from tscm._util.files import remove_unfinished
from tscm.app.cli import terminal
from tscm.app.cli.options import parse

FAILED, BAD_INPUT, BROKEN_PIPE = 1, 2, 141


class _Signalled(KeyboardInterrupt):
    """A request to stop, which unwinds as Ctrl-C does: workers end, and half-written files go."""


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
    except KeyboardInterrupt as interrupt:
        return _stopped(interrupt)
    except ChildProcessError as error:
        terminal.notice(f"tscm: {error}")
        return FAILED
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
    sys.unraisablehook = _unraisable
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores one, and that must hold
            signal.signal(number, _stop)
    use_cache()


def _stop(number: int, frame: Any) -> None:
    signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice, which would cut the clearing up short
    raise _Signalled(number)


def _stopped(interrupt: KeyboardInterrupt) -> int:
    """Say so, and give the exit code that a shell gives for the signal."""
    terminal.notice("tscm: Stopped.")
    return 128 + (interrupt.args[0] if isinstance(interrupt, _Signalled) else signal.SIGINT)


def _unraisable(ignored: Any) -> None:
    """Python drops a Ctrl-C that lands in a callback of the garbage collector, and JAX has one."""
    if isinstance(ignored.exc_value, KeyboardInterrupt):
        remove_unfinished()
        os._exit(_stopped(ignored.exc_value))
    if not isinstance(ignored.exc_value, OSError):  # a file whose failure was reported fails again to close
        sys.__unraisablehook__(ignored)
