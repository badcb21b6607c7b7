"""Signed statements of where a log stood, and the keys that sign them."""

import base64
import re
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec.structs import replace

from ..store.errors import Invalid, StorageFailed
from ..store.files import write_private
from ..store.records import Record, to_json
from ..store.state import State
from ..store.times import aware

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from ..store.ledger import Ledger

Time = Annotated[datetime, msgspec.Meta(tz=True)]
_DIGEST = "[0-9a-f]{64}"


class Head(Record, frozen=True, omit_defaults=False):
    """At `time`, this log ended with event `seq`, whose hash is `hash`.

    `state` is the SHA-256 of an export's opening state, in the head that vouches for one.
    `heard` is when the node's agent was last alive with nothing left to record, if that is known.
    `doubted` is how far back the observations after `seq` cast doubt, if they reach `time`.
    `other_keys` are the fingerprints of any other keys that have signed for this ledger.
    """

    log_id: str
    seq: int
    hash: str
    time: Time
    heard: Time | None = None
    doubted: Time | None = None
    state: str = ""
    other_keys: tuple[str, ...] = ()
    key: str = ""
    signature: str = ""

    @property
    def fingerprint(self) -> str:
        return fingerprint(bytes.fromhex(self.key))

    def statement(self) -> bytes:
        times = [to_json(time).decode()[1:-1] if time else "" for time in self._times()]
        fields = (self.log_id, str(self.seq), self.hash, *times, self.state, *self.other_keys)
        return "\n".join(("numaledger head", *fields)).encode()

    def is_genuine(self) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
            key.verify(bytes.fromhex(self.signature), self.statement())
        except (InvalidSignature, ValueError):
            return False
        return self._is_well_formed()

    def _times(self) -> tuple[datetime | None, ...]:
        return self.time, self.heard, self.doubted

    def _is_well_formed(self) -> bool:
        """Otherwise other fields could spell the same statement, and keep its signature."""
        forms = [
            ("[0-9a-f-]{36}", self.log_id),
            (_DIGEST, self.hash),
            (f"({_DIGEST})?", self.state),
            *((f"SHA256:{_DIGEST}", other) for other in self.other_keys),
            (_DIGEST, self.key),
            (_DIGEST * 2, self.signature),
        ]
        in_utc = not any(time and time.utcoffset() for time in self._times())
        return in_utc and all(re.fullmatch(form, text) for form, text in forms)


class Signer:
    """A ledger's key, which is made on first use and kept in `FILE.key`."""

    def __init__(self, ledger: "Ledger") -> None:
        from ..store.signers import other_signers

        self._key = _private_key(Path(f"{ledger.path}.key"))
        self._public = self._key.public_key().public_bytes_raw()
        self._others = other_signers(ledger, fingerprint(self._public))

    def sign(
        self,
        state: State,
        time: datetime,
        heard: datetime | None = None,
        doubted: datetime | None = None,
        digest: str = "",
    ) -> Head:
        head = Head(
            log_id=state.config.log_id,
            seq=state.seq,
            hash=state.head,
            time=aware(time),
            heard=heard and aware(heard),
            doubted=doubted and aware(doubted),
            state=digest,
            other_keys=self._others,
            key=self._public.hex(),
        )
        return replace(head, signature=self._key.sign(head.statement()).hex())


def fingerprint(public_key: bytes) -> str:
    return f"SHA256:{sha256(public_key).hexdigest()}"


def parse_head(text: str | bytes) -> Head:
    """What the head call printed."""
    try:
        head = msgspec.json.decode(text, type=Head)
    except (msgspec.MsgspecError, ValueError) as error:
        raise Invalid(f"that is not what `numaledger head` prints: {error}") from None
    if not head.is_genuine():
        raise Invalid("that head does not match its signature; even its times must stay in UTC")
    return head


def parse_key(text: str) -> str:
    """The fingerprint of a key given as PEM, hexadecimal, base64, a head, or a fingerprint."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if (text := text.strip()).startswith("{"):
        return parse_head(text).fingerprint
    if match := re.fullmatch(r"(SHA256:)?([0-9a-f]{64})", text, re.IGNORECASE):
        return f"SHA256:{match[2].lower()}" if match[1] else fingerprint(bytes.fromhex(text))
    if re.fullmatch(r"[A-Za-z0-9+/]{43}=", text):
        return fingerprint(base64.b64decode(text))
    try:
        key = load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid(
            "the key is neither a file nor an Ed25519 public key; give what `numaledger head` "
            "prints, its `key`, a fingerprint, or a PEM public key"
        )
    return fingerprint(key.public_bytes_raw())


def _private_key(path: Path) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        if not path.exists():
            form = pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
            with suppress(FileExistsError):  # Another process made it first.
                write_private(path, Ed25519PrivateKey.generate().private_bytes(*form))
        key = pem.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise StorageFailed(f"cannot use the signing key {path}: {error.strerror}") from error
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise StorageFailed(f"{path} is no Ed25519 key; put it back, or remove it for a new one")
    return key
