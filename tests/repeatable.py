"""A ledger with the same bytes in every run, so that seeded damage to it is the same too."""

from pathlib import Path
from unittest.mock import patch
from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from numaledger import Ledger
from numaledger.store.files import write_private
from tests.audit.records import Clock

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))


def repeatable_ledger(path, *settings):
    pem = KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write_private(Path(f"{path}.key"), pem)
    with patch("uuid.uuid4", return_value=UUID(int=1, version=4)):
        return Ledger.create(path, *settings, actor="tester", clock=Clock(), node="n")
