"""The command line, for these tests too."""

from tests.cli.conftest import cli

__all__ = ["cli"]
