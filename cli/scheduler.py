"""`numaledger scheduler`: the kube-scheduler extender."""

import logging
import threading
from functools import partial

import click

from ..api.addresses import Address, is_loopback
from ..store.errors import Invalid
from .logs import log_to_stderr
from .output import say


@click.command()
@click.option(
    "--listen",
    default="127.0.0.1:8641",
    metavar="HOST:PORT",
    show_default=True,
    help="Where kube-scheduler calls. Only loopback is allowed.",
)
@click.option(
    "--status-listen", metavar="HOST:PORT", help="Also serve probes and metrics there, and no more."
)
def scheduler(listen: str, status_listen: str | None) -> None:
    """Keep kube-scheduler off the nodes that would refuse a pod. Honours KUBECONFIG."""
    from ..api.server import run
    from ..kube.client import connect

    if not is_loopback(Address.parse(listen).host):
        raise Invalid(
            f"{listen} is not on loopback, and whoever reaches the extender can bind any pod; run "
            "it beside kube-scheduler, and use --status-listen for probes and metrics"
        )
    address = Address.claim(listen)
    status = Address.claim(status_listen) if status_listen else None
    connect().close()
    announce = partial(say, f"Extending kube-scheduler at http://{address}")
    run(partial(_app, status), address, on_ready=announce)


def _app(status: Address | None) -> object:
    from werkzeug.serving import make_server

    from ..kube.client import connect
    from ..kube.scheduler.service import Service

    log_to_stderr()
    service = Service(connect())
    service.start(threading.Event())
    if status:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(status.host, status.port, service.status, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return service.extend
