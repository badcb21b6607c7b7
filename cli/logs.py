"""The log of a command that keeps running."""

import logging

from .output import safe


def log_to_stderr() -> None:
    def printable(record: logging.LogRecord) -> bool:
        record.msg, record.args = safe(record.getMessage()), ()
        return True

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("numaledger").setLevel(logging.INFO)
    logging.getLogger().handlers[0].addFilter(printable)
