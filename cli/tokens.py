"""`numaledger token`: named tokens, each with a role."""

from typing import TYPE_CHECKING

import click

from ..api.access import ROLES
from .options import on_node, segment
from .output import print_json, print_table, say, when

if TYPE_CHECKING:
    from ..api.client import Client


@click.group()
def token() -> None:
    """Make, list and revoke tokens for the REST API."""


@token.command()
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), default="viewer", show_default=True)
@on_node()
def create(client: "Client", name: str, role: str, as_json: bool) -> None:
    """Make a token and print it. Only its hash is kept, so it cannot be shown again."""
    made = client.call("POST", "/v1/tokens", {"name": name, "role": role})
    if as_json:
        print_json(made)
    else:
        say(made["token"])


@token.command("list")
@on_node()
def list_tokens(client: "Client", as_json: bool) -> None:
    """List the named tokens."""
    found = client.get("/v1/tokens")
    if as_json:
        print_json(found)
        return
    rows = ([t["name"], t["role"], when(t["created"]), t["created_by"]] for t in found["tokens"])
    print_table(["NAME", "ROLE", "CREATED", "BY"], rows)


@token.command()
@click.argument("name")
@on_node()
def revoke(client: "Client", name: str, as_json: bool) -> None:
    """Stop a token from working, at once."""
    revoked = client.call("DELETE", f"/v1/tokens/{segment(name)}")
    if as_json:
        print_json(revoked)
    else:
        say(f"Revoked {revoked['name']}.")
