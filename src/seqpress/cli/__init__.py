"""The command line. It calls the public API only, and imports it late so that --help is quick."""

import atexit
import gc
import signal
import sys

from seqpress.cli import analyses, commands, entities, monitoring
from seqpress.cli.common import app
from seqpress.errors import SeqpressError

app.add_typer(commands.commands)
app.add_typer(analyses.commands)
app.add_typer(entities.commands)
app.add_typer(monitoring.commands)


def main() -> None:
    # Importing torch and scikit-learn makes a million lasting objects. Searching them for garbage,
    # on the way and at the exit, would take a third of a small command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # As an exception, a request to end lets drafts be removed and the best model be saved.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="seqpress")
    except SeqpressError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use less data, a smaller --dim or a smaller --batch-size.")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
