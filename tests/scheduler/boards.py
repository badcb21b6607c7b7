"""The extender's view of made-up nodes, on a clock that the test holds."""

from datetime import UTC, datetime

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from numaledger import CpuSet, State
from numaledger.kube.claims import read_claim
from numaledger.kube.placing import admit, without_reclaim
from numaledger.kube.report_state import RENEWED, STATE, Settings, state_text
from numaledger.kube.scheduler.extender import Extender
from numaledger.kube.scheduler.nodes import Newcomer
from numaledger.kube.scheduler.vetoes import Vetoes
from numaledger.kube.scheduler.view import View
from tests.builders import D16
from tests.scheduler.pods import known

DEFAULTS = Settings()


def node_with(*pods, topology=D16, settings=DEFAULTS, **config):
    """As an enforcing agent would have it. By default there are 6 and 8 CPUs to give."""
    state = State.empty(topology, CpuSet("0,8"))
    state = state.after(replace(state.config, **{"mode": "enforce", **config}))
    for document in pods:
        state = state.after(*as_the_agent(state, document, settings))
    return state


def as_the_agent(state, document, settings=DEFAULTS):
    policy = settings.policy if settings.reclaim else without_reclaim(settings.policy)
    return admit(state, read_claim(known(document), settings.privileged), policy)


class Board:
    """No API server is called, since nothing here binds."""

    def __init__(self, **nodes):
        self.now = 1_800_000_000.0
        self.view = View(lambda: self.now)
        self.extender = Extender(None, self.view, Vetoes(None), CollectorRegistry())
        for name, state in nodes.items():
            self.report(name, state)

    def report(self, name, state, settings=DEFAULTS):
        text = state if isinstance(state, str) else state_text(state, settings)
        annotations = {STATE: text, RENEWED: datetime.fromtimestamp(self.now, UTC).isoformat()}
        self.view.see_report({"metadata": {"name": name, "annotations": annotations}})

    def refusal(self, document, node="one"):
        answer = self.extender.filter({"Pod": known(document), "NodeNames": [node]})
        refusal = answer["FailedAndUnresolvableNodes"].get(node, "")
        assert answer["NodeNames"] == ([] if refusal else [node])
        return refusal

    def scores(self, document, *nodes):
        answer = self.extender.prioritize({"Pod": known(document), "NodeNames": nodes})
        return [one["Score"] for one in answer]

    def reserve(self, document, node="one"):
        return self.view.reserve(node, Newcomer(known(document)))
