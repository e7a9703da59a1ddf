"""The typed Python client, and the `radloop` command."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radloop_client.client import Client
    from radloop_client.connection import ApiError

__all__ = ["ApiError", "Client"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `radloop --help` need not wait for it."""
    if name not in __all__:
        raise AttributeError(name)
    from radloop_client import client, connection

    return {"ApiError": connection.ApiError, "Client": client.Client}[name]
