"""What surrounds any placement policy, so that a third party's need only choose CPUs."""

from ..store.calls import Policy, decisions_of
from ..store.decisions import Allocate, Event, Refuse
from ..store.errors import LedgerError, PolicyFailed
from ..store.request import Request
from ..store.state import State
from .placement import is_repeat


def admitting(policy: Policy) -> Policy:
    """`policy`, asked only about new requests, and held to answering each one."""
    name = getattr(policy, "__qualname__", repr(policy))

    def admit(state: State, request: Request) -> list[Event]:
        if is_repeat(state, request):
            return []
        try:
            decisions = decisions_of(policy, state, [request])
        except LedgerError:
            raise
        except Exception as error:
            raise PolicyFailed(f"the policy {name} raised {error!r}") from error
        if not any(isinstance(d, Allocate | Refuse) and d.pod == request.pod for d in decisions):
            raise PolicyFailed(f"the policy {name} neither allocated nor refused {request.pod}")
        return decisions

    return admit
