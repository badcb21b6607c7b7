"""The terms on which a write is made, and what it gives back."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

import msgspec

from .decisions import Event, Refuse
from .errors import Invalid, Refused, Stale
from .request import Request
from .state import State

Policy = Callable[..., Iterable[Event] | Event | None]
MAX_DECISIONS = 10_000


class Receipt(NamedTuple):
    """The call that an idempotency key was first used for, and the events that it wrote."""

    actor: str
    key: str
    fingerprint: str
    first_seq: int
    last_seq: int


class Call(msgspec.Struct, frozen=True):
    """Who writes, on which state, and under which key. A dry run judges, and writes nothing."""

    actor: str
    expect_seq: int | None = None
    idempotency_key: str | None = None
    dry_run: bool = False

    def checked(self) -> "Call":
        _check_name("an actor", self.actor)
        if self.idempotency_key is not None:
            _check_name("an idempotency key", self.idempotency_key)
        if self.expect_seq is not None and type(self.expect_seq) is not int:
            raise Invalid(f"expect_seq is a whole number, not {self.expect_seq!r}")
        return self

    def check_fresh(self, state: State) -> None:
        if self.expect_seq is not None and not state.changed_seq <= self.expect_seq <= state.seq:
            raise Stale(
                f"this was decided at seq {self.expect_seq}, but the node last changed at seq "
                f"{state.changed_seq}; look again, then decide again",
                numbers={"expect_seq": self.expect_seq, "seq": state.seq},
            )

    def receipts(
        self, policy: Policy, arguments: Sequence[object], first_seq: int, last_seq: int
    ) -> list[Receipt]:
        if self.idempotency_key is None:
            return []
        fingerprint = _fingerprint(policy, arguments)
        return [Receipt(self.actor, self.idempotency_key, fingerprint, first_seq, last_seq)]

    def check_same(self, receipt: Receipt, policy: Policy, arguments: Sequence[object]) -> None:
        if receipt.fingerprint != _fingerprint(policy, arguments):
            raise Invalid(
                f"the idempotency key {receipt.key!r} was used for a different call, at seq "
                f"{receipt.first_seq}; use a new key",
                "key_reused",
            )


class Commit(NamedTuple):
    """The events written, the state after them, and the decisions that they came from.

    There are no events if the call changed nothing, or repeated a refusal already on record.
    """

    events: Sequence[Event]
    state: State
    decisions: Sequence[Event]

    def unless_refused(self) -> "Commit":
        for decision in self.decisions:
            if type(decision) is Refuse:
                raise Refused(decision.reason or decision.code, decision.code, decision.numbers)
        return self


def decisions_of(policy: Policy, state: State, arguments: Sequence[object]) -> list[Event]:
    """Run a policy. One that raises `Refused` about a request has decided to refuse it."""
    try:
        decided = policy(state, *arguments)
        if not isinstance(decided, Iterable):
            return [] if decided is None else [decided]
        decisions = list(islice(decided, MAX_DECISIONS + 1))
    except Refused as error:
        for request in arguments:
            if isinstance(request, Request):
                return [Refuse.of(request, error)]
        raise
    check_count(decisions)
    return decisions


def check_count(decisions: Sequence[Event]) -> None:
    if len(decisions) > MAX_DECISIONS:
        raise Invalid(f"a commit takes at most {MAX_DECISIONS} decisions")


def _check_name(what: str, name: object) -> None:
    if not (type(name) is str and 0 < len(name) <= 255 and name.isprintable()):
        raise Invalid(f"{what} is 1 to 255 printable characters")


def _fingerprint(policy: Policy, arguments: Sequence[object]) -> str:
    name = getattr(policy, "__name__", type(policy).__name__)
    try:
        plain = msgspec.to_builtins([name, *arguments], str_keys=True, enc_hook=_comparable)
        return sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"a call with an idempotency key takes plain data: {error}") from None


def _comparable(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else repr(value)
