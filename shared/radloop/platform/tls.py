"""TLS for the web and DICOM ports."""

import ssl
from pathlib import Path

from radloop.errors import Unavailable
from radloop.platform.settings import Settings


def server_context(settings: Settings, client_authority: Path | None = None) -> ssl.SSLContext:
    """TLS 1.2 or later. With an authority, clients must show a certificate that it signed."""
    assert settings.tls_certificate
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_authority)
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        raise Unavailable(
            f"The TLS files cannot be used ({error}). They must be PEM, with the key that belongs to the "
            "certificate, and no passphrase."
        ) from None
    if client_authority:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
