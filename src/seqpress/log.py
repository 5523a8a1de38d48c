"""Messages for the user."""

import logging
import sys

logger = logging.getLogger("seqpress")


def log(message: str, verbose: bool) -> None:
    logger.info(message)
    if verbose:
        print(message, file=sys.stderr)
