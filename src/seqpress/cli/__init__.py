"""The command line. It calls the public API only, and imports it late so that --help is quick."""

import sys

from seqpress.cli.commands import app
from seqpress.errors import SeqpressError


def main() -> None:
    try:
        app(prog_name="seqpress")
    except SeqpressError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
