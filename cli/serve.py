"""`numaledger serve`: bring the ledger up to date with the machine, and serve it."""

import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..api.access import Authenticate, Identity
from ..api.addresses import DEFAULT_LISTEN, Address, is_loopback
from ..api.credentials import check_certificate, given_token, operator_token, self_signed
from ..store.errors import Damaged, Invalid
from .loading import BUILT_IN, load_policy
from .options import FILE, Command, cpus_option, plain_http_option, sysfs_option
from .output import say, warn


def server_options(command: Command) -> Command:
    options = (
        click.option(
            "--listen",
            default=DEFAULT_LISTEN,
            metavar="HOST:PORT",
            show_default=True,
            help="Beyond loopback it speaks TLS. Port 0 is any that is free.",
        ),
        click.option(
            "--tls-cert", type=FILE, help="Serve TLS with this, not a self-signed certificate."
        ),
        click.option("--tls-key", type=FILE, help="That certificate's private key."),
        click.option(
            "--tls-name", multiple=True, help="Another name for the self-signed certificate."
        ),
        plain_http_option,
        click.option(
            "--policy", default=BUILT_IN, metavar="MODULE:FUNCTION", help="Place pods with it."
        ),
    )
    for add in reversed(options):
        command = add(command)
    return command


@click.command()
@click.option("--db", type=FILE, required=True, help="The ledger. It is created if there is none.")
@sysfs_option
@click.option("--node", help="The node's name. A new ledger takes the host name.")
@cpus_option("--reserved", "The system's CPUs; '' for none. At first, the first core.")
@cpus_option("--cordoned", "CPUs that no pod may be dedicated; '' for none.")
@click.option(
    "--strict-reservation/--no-strict-reservation",
    default=None,
    help="Keep shared pods off the reserved CPUs.",
)
@click.option(
    "--memory-reserve", metavar="QUANTITY", help="Never bound, on each node. At first, 256Mi."
)
@click.option(
    "--cluster-sign-in", is_flag=True, help="Also accept Kubernetes tokens, with RBAC's roles."
)
@click.option(
    "--audience", default="numaledger", show_default=True, help="Whom those tokens are for."
)
@server_options
def serve(db: Path, sysfs: Path | None, memory_reserve: str | None, **options: Any) -> None:
    """Serve a node's REST API. Settings that are not given stay as the ledger has them."""
    from ..pods import parse_quantity
    from .startup import prepare

    settings = {
        key: options.pop(key) for key in ("node", "reserved", "cordoned", "strict_reservation")
    }
    if memory_reserve is not None:
        settings["memory_reserve"] = int(parse_quantity(memory_reserve, place="--memory-reserve"))
    given = {key: value for key, value in settings.items() if value is not None}
    if not options.pop("cluster_sign_in"):
        options["audience"] = None

    def announce(url: str, token: str, token_place: str) -> None:
        say(f"Serving {db} at {url}, with the token in {token_place}")

    run_server(db, partial(prepare, db, sysfs, given), announce, **options)


def run_server(
    db: Path,
    prepare: Callable[[], None],
    announce: Callable[[str, str, str], None],
    listen: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_name: tuple[str, ...],
    plain_http: bool,
    policy: str,
    audience: str | None = None,
) -> None:
    """All that can be checked is checked before `prepare` writes anything."""
    from ..api.server import run

    if bool(tls_cert) != bool(tls_key) or (tls_cert and plain_http):
        raise Invalid("give --tls-cert and --tls-key together, and neither with --plain-http")
    if tls_cert and tls_key:
        check_certificate(tls_cert, tls_key)
    given_token()  # Refuses one that no header could carry.
    address = Address.claim(listen)
    load_policy(policy)
    if audience is not None:
        from ..kube.client import connect

        if not audience:
            raise Invalid("--audience must name whom Kubernetes tokens are made for")
        connect().close()
    try:
        prepare()
    except Damaged as error:
        warn(f"{error}. Until then, only the history before it is served", "damaged")
    token, token_place = operator_token(db.resolve())
    tls = (tls_cert, tls_key) if tls_cert and tls_key else None
    if not (tls or plain_http or is_loopback(address.host)):
        hosts = [socket.gethostname(), "localhost", address.reachable.host, *tls_name]
        tls = self_signed(db.resolve(), hosts)
        warn(f"the certificate is self-signed, so give clients {tls[0]} as --ca-file")
    url = f"{'https' if tls else 'http'}://{address.reachable}"
    app = partial(_app, db, token, policy, audience)
    run(app, address, tls, partial(announce, url, token, token_place))


def _app(db: Path, token: str, policy: str, audience: str | None) -> object:
    import atexit

    from ..api.app import create_app
    from ..api.tokens import Tokens
    from ..store.ledger import Ledger

    ledger = Ledger.open(db)
    atexit.register(ledger.close)
    authenticate: Authenticate = Tokens(ledger.path, token).authenticate
    if audience:
        authenticate = _or_the_cluster(authenticate, ledger.state.node, audience)
    return create_app(ledger, authenticate, load_policy(policy))


def _or_the_cluster(local: Authenticate, node: str, audience: str) -> Authenticate:
    from ..kube.client import connect
    from ..kube.signin import SignIn

    cluster = SignIn(connect(), node, audience)

    def authenticate(token: str) -> Identity | None:
        if identity := local(token):
            return identity
        caller = cluster.identify(token)
        return Identity(*caller) if caller else None

    return authenticate
