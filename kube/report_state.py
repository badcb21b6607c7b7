"""The part of a node's report from which a scheduler can tell what its agent will decide."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from msgspec import MsgspecError, Raw
from msgspec.structs import replace

from ..policies import place
from ..store.allocation import Allocation
from ..store.calls import Policy
from ..store.decisions import Allocate, Configure, Reclaim
from ..store.errors import Invalid, LedgerError
from ..store.records import Record, decoder, to_json
from ..store.request import Container, Request
from ..store.selectors import Expression, Pod, Term
from ..store.state import State
from .placing import is_degraded, without_reclaim

STATE, RENEWED = "numaledger/state", "numaledger/renewed"
FORMAT = "1:"  # To be raised whenever an older reader would judge the node wrongly.
TOO_LARGE = "too large"
RENEW_SECONDS = 300
MAX_TEXT_BYTES = 2**17  # Half of what an object's annotations may hold.
MAX_JSON_BYTES = 2**22
DIGEST = r"#[\w+/]{8}"


class Settings(NamedTuple):
    """The agent's options that bear on where a pod goes."""

    policy: Policy = place
    reclaim: bool = False
    privileged: Collection[str] = ()


class Published(NamedTuple):
    """A node as its report tells of it. If it has `degraded` pods, they are first in line."""

    state: State
    policy: Policy
    privileged: frozenset[str]
    degraded: bool


class _Document(Record, frozen=True):
    machine: Raw
    decisions: tuple[Allocate | Reclaim, ...]
    reclaim: bool = False
    privileged: tuple[str, ...] = ()
    degraded: bool = False


def state_text(state: State, settings: Settings) -> str:
    """The state in `FORMAT`, or a few words on why a scheduler cannot judge this node."""
    if state.config.mode != "enforce":
        return "recording"
    if settings.policy is not place:
        return "custom policy"
    config, topology = state.config, state.topology
    machine = Configure(
        topology,
        config.reserved & topology.online,
        config.cordoned & topology.online,
        config.strict_reservation,
        config.memory_reserve,
    )
    pools = [Reclaim(n.id, cpus) for n in topology.cpu_nodes if (cpus := state.reclaim & n.cpus)]
    facts = [*map(_as_fact, state.allocations.values())]
    for pods in (facts, map(_without_preferences, facts)):
        document = _Document(
            Raw(to_json(machine)),
            (*pods, *pools),
            settings.reclaim,
            tuple(sorted(settings.privileged)),
            any(is_degraded(state, uid) for uid in state.observed),
        )
        text = FORMAT + b64encode(zlib.compress(plain := to_json(document))).decode()
        if len(text) <= MAX_TEXT_BYTES and len(plain) <= MAX_JSON_BYTES:
            return text
    return TOO_LARGE


def read_state(text: str) -> Published:
    """The reverse of `state_text`, or `Invalid`."""
    if not text.startswith(FORMAT):
        raise Invalid(f"its state is {text[:20]!r}, and only format {FORMAT[:-1]} can be read")
    try:
        plain = zlib.decompressobj().decompress(b64decode(text[len(FORMAT) :]), MAX_JSON_BYTES)
        document: _Document = decoder(_Document).decode(plain)
        state = _empty(bytes(document.machine)).after(*document.decisions)
    except (ValueError, zlib.error, MsgspecError, LedgerError, RecursionError) as error:
        raise Invalid(f"its state cannot be read: {error}") from None
    policy = place if document.reclaim else _PLACE_WITHOUT_RECLAIM
    return Published(state, policy, frozenset(document.privileged), document.degraded)


_PLACE_WITHOUT_RECLAIM = without_reclaim(place)


@lru_cache(maxsize=2**14)
def digest(*words: str) -> str:
    """Stands for a label's key, or for its key and value. Affinity needs only their equality."""
    return "#" + b64encode(blake2b("=".join(words).encode(), digest_size=6).digest()).decode()


def masked(request: Request, mask: Callable[..., str] = digest) -> Request:
    """With digests for its labels and its terms' labels, and no more than placement reads."""

    def labels(pairs: Collection[tuple[str, str]]) -> dict[str, str]:
        return {mask(key): mask(key, value) for key, value in pairs}

    def term(plain: Term) -> Term:
        expressions = tuple(
            Expression(mask(one.key), one.operator, tuple(mask(one.key, v) for v in one.values))
            for one in plain.match_expressions
        )
        pairs = labels(plain.match_labels.items())
        return Term(pairs, expressions, plain.namespaces, plain.zone, plain.required)

    pooled = request.shared_millicpus / 1000 if request.containers else 0
    return replace(
        request,
        containers=(Container("shared", pooled, shared=True),) if pooled else None,
        unsupported=(),
        pod=replace(request.pod, labels=labels(request.pod.labels.items())),
        affinity=tuple(map(term, request.affinity)),
        anti_affinity=tuple(map(term, request.anti_affinity)),
    )


def _as_fact(held: Allocation) -> Allocate:
    """The rest of the report names only the pods that have CPUs, and so does this."""
    request = masked(held.request)
    if not held.cpus:
        request = replace(request, pod=replace(request.pod, name=request.pod.uid[:8]))
    nodes = () if held.cpus else held.numa_nodes
    return Allocate(
        request, held.cpus, fact=True, managed=held.managed, numa_nodes=nodes, memory=held.memory
    )


def _without_preferences(fact: Allocate) -> Allocate:
    """A preferred term steers its pod's neighbours, but bars none."""
    near, apart = (
        tuple(term for term in terms if term.required)
        for terms in (fact.request.affinity, fact.request.anti_affinity)
    )
    return replace(fact, request=replace(fact.request, affinity=near, anti_affinity=apart))


@lru_cache(maxsize=2**13)
def _empty(machine: bytes) -> State:
    """A topology makes its tables on first use. That is now, so that no pod waits for them."""
    config: Configure = decoder(Configure).decode(machine)
    state = State.empty(config.topology).after(config)
    place(state, Request(Pod("trial", "trial", "trial"), len(state.free) // 2 + 2, memory=1))
    return state
