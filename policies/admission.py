"""What surrounds any placement policy, so that a third party's need only choose CPUs."""

from ..store.calls import Policy, decisions_of
from ..store.decisions import Allocate, Event, Refuse
from ..store.errors import PolicyFailed, Unsafe
from ..store.request import Request
from ..store.state import State
from .placement import is_repeat, place


def admitting(policy: Policy) -> Policy:
    """`policy`, asked only about new requests, and held to answering each one."""
    name = getattr(policy, "__qualname__", repr(policy))
    # A preview keeps a malformed decision from being blamed on the request. It repeats the work
    # of the commit, so the built-in policy, which makes no such decision, is spared it.
    needs_preview = policy is not place

    def admit(state: State, request: Request) -> list[Event]:
        request = request.checked()
        if is_repeat(state, request):
            return []
        try:
            decisions = decisions_of(policy, state, [request])
            if needs_preview:
                state.after(*decisions)
        except Unsafe:
            raise
        except (Exception, SystemExit) as error:
            raise PolicyFailed(f"the policy {name} failed: {error!r}") from error
        if refusals := [one for one in decisions if isinstance(one, Refuse)]:
            decisions = list(refusals)  # A refusal changes nothing else.
        if not any(isinstance(d, Allocate | Refuse) and d.pod == request.pod for d in decisions):
            raise PolicyFailed(f"the policy {name} neither allocated nor refused {request.pod}")
        return decisions

    return admit
