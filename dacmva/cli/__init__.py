"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import gc
import io
import signal
import sys

from cyclopts import CycloptsError
from pydantic import ValidationError

from dacmva.cli import cohorts, models, scarcity, studies
from dacmva.cli.application import app
from dacmva.errors import DacmvaError, InputError
from dacmva.settings import option_error

__all__ = ["app", "cohorts", "main", "models", "scarcity", "studies"]


def main(*leading: str) -> None:
    """Run the command line, after the words that a runner puts in front."""
    # Schedulers end a job with SIGTERM, which deserves the same orderly stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not end a run on an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, arguments, _ = app.parse_args(
            [*leading, *sys.argv[1:]], exit_on_error=False, print_error=False
        )
        command(*arguments.args, **arguments.kwargs)
    except CycloptsError as error:
        error.verbose = False
        invalid = error.__cause__ if isinstance(error.__cause__, ValidationError) else None
        print(f"Error: {option_error(invalid) if invalid else error}", file=sys.stderr)
        sys.exit(InputError.exit_status)
    except DacmvaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(DacmvaError.exit_status)
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # or Python walks every library once more as it exits
