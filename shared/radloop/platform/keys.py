"""Pseudonyms and encryption, all derived from one secret that is kept outside the database."""

import hmac
import os
from json.encoder import encode_basestring_ascii

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from radloop.errors import Unavailable
from radloop.platform.settings import Settings
from radloop.schemas.base import fold

KEY_FILE = "secret.key"
_NONCE_BYTES = 12


def load_secret(settings: Settings) -> str:
    if settings.secret_key:
        return settings.secret_key.get_secret_value()
    path = settings.data_dir / KEY_FILE
    if not path.exists():
        raise Unavailable(f"There is no secret key. Set RADLOOP_SECRET_KEY, or put back {path}.")
    return path.read_text().strip()


class Keys:
    def __init__(self, secret: str) -> None:
        self._hasher = HMAC(hmac.digest(secret.encode(), b"pseudonyms", "sha256"), SHA256())
        self._cipher = AESGCM(hmac.digest(secret.encode(), b"source links", "sha256"))

    @property
    def fingerprint(self) -> bytes:
        return self.digest("fingerprint")

    def digest(self, *parts: str) -> bytes:
        """A 16-byte keyed hash. The first part names the purpose, so that hashes never cross uses."""
        hasher = self._hasher.copy()
        hasher.update(f"[{', '.join(map(encode_basestring_ascii, parts))}]".encode())  # as JSON, but quicker
        return hasher.finalize()[:16]

    def patient(self, patient_id: str, issuer: str = "") -> bytes:
        """Scoped by issuer: patient 123 of one hospital is not patient 123 of another."""
        return self.digest("patient", fold(issuer), fold(patient_id))

    def uid(self, source_uid: str) -> str:
        """The pseudonym of a DICOM UID, under the 2.25 root that needs no registration."""
        return f"2.25.{int.from_bytes(self.digest('uid', source_uid))}"

    def encrypt(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def decrypt(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
