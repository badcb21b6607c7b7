"""Named tokens. Each one's hash has a file of its own beside the ledger, so none needs a lock."""

import hmac
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec

from ..store.errors import Invalid, NotFound
from ..store.files import flush, write_private
from .access import Identity, Role

NAME = re.compile(r"[a-z0-9][a-z0-9@._-]{0,62}")
OPERATOR = Identity("operator", "operator")


class TokenInfo(msgspec.Struct):
    name: str
    role: Role
    created: datetime
    created_by: str


class NewToken(TokenInfo):
    """`token` is shown this once. Only its hash is kept."""

    token: str


class _Stored(TokenInfo):
    sha256: str


class Tokens:
    def __init__(self, ledger: Path, operator_token: str | None = None) -> None:
        self._folder = Path(f"{ledger}.tokens")
        self._operator = operator_token

    def authenticate(self, token: str) -> Identity | None:
        if self._operator and hmac.compare_digest(token.encode(), self._operator.encode()):
            return OPERATOR
        stored = self._read(token.rpartition("~")[0])
        if stored and hmac.compare_digest(stored.sha256, sha256(token.encode()).hexdigest()):
            return Identity(f"token:{stored.name}", stored.role)  # No name passes for a user's.
        return None

    def create(self, name: str, role: Role, by: str) -> NewToken:
        if not NAME.fullmatch(name):
            raise Invalid("a token's name is up to 63 lower-case letters, digits and any of @._-")
        token, now = f"{name}~{secrets.token_urlsafe(32)}", datetime.now(UTC)
        stored = _Stored(name, role, now, by, sha256(token.encode()).hexdigest())
        self._folder.mkdir(0o700, exist_ok=True)
        try:
            write_private(self._folder / name, msgspec.json.encode(stored))
        except FileExistsError:
            raise Invalid(f"there is a token named {name}; revoke it first", "exists") from None
        return NewToken(name, role, now, by, token)

    def revoke(self, name: str) -> TokenInfo:
        if not (stored := self._read(name)):
            raise NotFound(f"there is no token named {name!r}", "unknown_token")
        (self._folder / name).unlink(missing_ok=True)
        flush(self._folder)
        return _public(stored)

    def listed(self) -> list[TokenInfo]:
        names = sorted(file.name for file in self._folder.glob("*"))
        return [_public(stored) for stored in map(self._read, names) if stored]

    def _read(self, name: str) -> _Stored | None:
        if NAME.fullmatch(name):
            with suppress(FileNotFoundError, msgspec.DecodeError):
                return msgspec.json.decode((self._folder / name).read_bytes(), type=_Stored)
        return None


def _public(stored: _Stored) -> TokenInfo:
    return TokenInfo(stored.name, stored.role, stored.created, stored.created_by)
