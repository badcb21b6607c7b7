"""Views that make, list and revoke tokens."""

from collections.abc import Sequence

from flask import Response, g
from msgspec import Struct

from .access import Identity, Role, needs
from .openapi import answers
from .parsing import Blueprint
from .schemas import NoQuery, TokenWanted
from .tokens import NewToken, TokenInfo, Tokens
from .web import answer, node

identities = Blueprint("access", __name__, url_prefix="/v1", description="Tokens and roles")


class TokenList(Struct):
    tokens: Sequence[TokenInfo]


@identities.get("/whoami")
@identities.query(NoQuery)
@answers(Identity)
def whoami() -> Response:
    """The caller's name and role"""
    return answer(g.identity)


@identities.get("/tokens")
@identities.query(NoQuery)
@answers(TokenList)
@needs("operator")
def list_tokens() -> Response:
    """The named tokens"""
    return answer(TokenList(Tokens(node().ledger.path).listed()))


@identities.post("/tokens")
@identities.query(NoQuery)
@identities.body(TokenWanted)
@answers(NewToken, 201)
def create_token(name: str, role: Role) -> Response:
    """Make a named token"""
    return answer(Tokens(node().ledger.path).create(name, role, g.identity.actor), 201)


@identities.delete("/tokens/<name>")
@identities.query(NoQuery)
@answers(TokenInfo)
def revoke_token(name: str) -> Response:
    """Revoke a named token, which also ends its streams"""
    return answer(Tokens(node().ledger.path).revoke(name))
