"""Tokens and TLS identities: the server's, kept beside the ledger, and a client's."""

import ipaddress
import json
import os
import secrets
import ssl
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ..store.errors import Invalid
from ..store.files import write_private
from .addresses import is_loopback

if TYPE_CHECKING:
    import httpx

CERTIFICATE_LIFE = timedelta(days=825)


def given_token() -> str:
    token = os.environ.get("NUMALEDGER_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Invalid("NUMALEDGER_TOKEN must be printable ASCII, to be sent in a header")
    return token


def client_token(token_file: Path | None) -> str:
    content = token_file.read_bytes() if token_file else os.environb.get(b"NUMALEDGER_TOKEN", b"")
    token = content.decode(json.detect_encoding(content), "replace")
    if not (token := token.strip()) or not (token.isascii() and token.isprintable()):
        raise Invalid("set NUMALEDGER_TOKEN to the server's token, or give --token-file")
    return token


def server_url(url: str, plain_http: bool) -> "httpx.URL":
    """A URL that a token may be sent to."""
    import httpx

    try:
        base = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise Invalid(f"{url!r} is not a URL: {error}") from None
    if base.scheme not in ("http", "https") or not base.host:
        raise Invalid(f"{url!r} is not a server's URL; write one like http://127.0.0.1:8640")
    if base.scheme == "http" and not (plain_http or is_loopback(base.host)):
        raise Invalid(f"{url} would send the token in the clear; use https, or --plain-http")
    return base


def operator_token(ledger: Path) -> tuple[str, str]:
    """The token, and where it is kept. It is made on first use."""
    if token := given_token():
        return token, "NUMALEDGER_TOKEN"
    path = Path(f"{ledger}.token")
    if not path.exists():
        write_private(path, f"{secrets.token_urlsafe(32)}\n".encode())
    if not (token := path.read_text().strip()):
        raise Invalid(f"{path} is empty; delete it to have a new token made")
    return token, str(path)


def check_certificate(certificate: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except OSError as error:
        raise Invalid(f"cannot use {certificate} with the key {key}: {error}") from None


def self_signed(ledger: Path, hosts: Iterable[str]) -> tuple[Path, Path]:
    """A certificate for these hosts, and its key. They are kept for as long as they will do."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def name_of(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(host.encode("idna").decode())

    names, now = [name_of(host) for host in dict.fromkeys(hosts)], datetime.now(UTC)
    certificate_file, key_file = Path(f"{ledger}.crt"), Path(f"{ledger}.crt.key")
    if certificate_file.exists() and key_file.exists():
        kept = x509.load_pem_x509_certificate(certificate_file.read_bytes())
        named = kept.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if set(names) <= set(named) and kept.not_valid_after_utc > now + timedelta(days=90):
            return certificate_file, key_file
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=numaledger")
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + CERTIFICATE_LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    for old in certificate_file, key_file:
        old.unlink(missing_ok=True)
    write_private(key_file, key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    write_private(certificate_file, certificate.public_bytes(pem))
    return certificate_file, key_file
