"""The entry point: finds the command, and turns a failure into a message."""

import atexit
import gc
import pkgutil
import sys
from typing import Any

import click

from ..store.errors import LedgerError
from .output import warn

# Each is imported only when it is run, so that none waits for another's libraries.
COMMANDS = {
    "demo": "demo",
    "serve": "serve",
    "agent": "agent",
    "unpin": "agent",
    "agent-alive": "agent",
    "scheduler": "scheduler",
    "topology": "machine",
    "status": "status",
    "allocate": "allocations",
    "resize": "allocations",
    "release": "allocations",
    "reclaim": "allocations",
    "rebalance": "rebalance",
    "history": "history",
    "story": "questions",
    "neighbours": "questions",
    "holders": "questions",
    "diff": "questions",
    "why": "questions",
    "token": "tokens",
    "export": "exports",
    "head": "exports",
    "verify": "exports",
    "audit": "audits",
    "prune": "retention",
    "backup": "retention",
    "restore": "retention",
    "salvage": "retention",
    "simulate": "simulate",
    "fleet": "fleet",
}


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
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(
            f"{__package__}.{COMMANDS[cmd_name]}:{cmd_name.replace('-', '_')}"
        )
        return _with_variables(command)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when `head` has read enough.
        except (LedgerError, OSError) as error:
            warn(error, "error")
            ctx.exit(1)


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

    Options can also be set in the environment: --db as NUMALEDGER_DB, and so on.
    """
