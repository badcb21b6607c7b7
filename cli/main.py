"""The entry point: finds the command, and turns a failure into a message."""

import atexit
import gc
import pkgutil
import sys
from typing import Any

import click

from ..store.errors import LedgerError
from .output import warn

# Each command's module is imported only when it is run, so that none waits for another's libraries.
SECTIONS = {
    "Look at a node": {"demo": "demo", "status": "status", "topology": "machine"},
    "Find out what happened": {
        "history": "history",
        "story": "questions",
        "neighbours": "questions",
        "holders": "questions",
        "diff": "questions",
        "why": "questions",
    },
    "Place and move pods": {
        "allocate": "allocations",
        "resize": "allocations",
        "release": "allocations",
        "reclaim": "allocations",
        "rebalance": "rebalance",
        "simulate": "simulate",
    },
    "Audit": {"export": "exports", "head": "exports", "verify": "exports", "audit": "audits"},
    "Keep a ledger": {
        "prune": "retention",
        "backup": "retention",
        "restore": "retention",
        "salvage": "retention",
    },
    "Run the services": {
        "serve": "serve",
        "token": "tokens",
        "agent": "agent",
        "agent-alive": "agent",
        "unpin": "agent",
        "scheduler": "scheduler",
        "fleet": "fleet",
    },
}
COMMANDS = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As the program itself, most of whose time goes on loading libraries and on ending."""
        gc.set_threshold(50_000)  # Loading makes many objects, and next to no garbage.
        atexit.register(gc.freeze)  # Files are closed by then, so the rest need not be visited.
        # httpx would load its own command line, with rich and pygments, wherever it finds those.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """click suggests only among the commands that are loaded."""
        if args[0] == "help":
            args = [*args[1:], "--help"]
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            raise click.NoSuchCommand(error.command_name, possibilities=COMMANDS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By section, each with its whole first sentence."""
        width = max(map(len, COMMANDS))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), _load(name).get_short_help_str(200)) for name in names]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when `head` has read enough.
        except LedgerError as error:
            warn(error, "error")
        except OSError as error:
            about_one_file = error.filename and not error.filename2
            warn(f"{error.filename}: {error.strerror}" if about_one_file else error, "error")
        raise click.exceptions.Exit(1)


def _load(name: str) -> click.Command:
    function = f"{__package__}.{COMMANDS[name]}:{name.replace('-', '_')}"
    return _with_variables(pkgutil.resolve_name(function))


def _with_variables(command: click.Command) -> click.Command:
    """Let `NUMALEDGER_<NAME>` set each option, under the same name for every command."""
    for option in command.params:
        if isinstance(option, click.Option) and option.allow_from_autoenv:
            name = next(name for name in option.opts if name.startswith("--"))
            option.envvar = f"NUMALEDGER_{name[2:].upper().replace('-', '_')}"
    for subcommand in getattr(command, "commands", {}).values():
        _with_variables(subcommand)
    return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="numaledger")
def main() -> None:
    """A node's CPU and NUMA allocations, with the history of every decision.

    To look around, start with `numaledger demo`. Options can also be set in the environment:
    --db as NUMALEDGER_DB, and so on.
    """
