"""The command line."""

import atexit
import errno
import gc
import signal
import sys

from polynas.background import abandon_at_exit
from polynas.cores import share_the_machine
from polynas.errors import InputError, RunError
from polynas.output.text import printable, without_password
from polynas_cli.tree import app

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's 700 makes importing torch a fifth slower


def main(only: str | None = None) -> None:
    """Run the command line, or the one command `only`."""
    share_the_machine()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if only is None:
            app(prog_name="polynas")
        else:
            app([only, *sys.argv[1:]], prog_name="polynas")
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            abandon_at_exit(_INTERRUPTED)
        raise
    except InputError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            error = RunError("the disk is full. Make room, and the same command continues.")
        _fail(error, 1)
    finally:
        atexit.register(gc.freeze)  # a last collection would take seconds, and free nothing for us


def _fail(error: Exception, code: int) -> None:
    print(f"Error: {printable(without_password(str(error)))}", file=sys.stderr)
    sys.exit(code)
