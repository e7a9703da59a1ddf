"""OpenID Connect: the authorisation code flow, with state, nonce and PKCE."""

import logging
import ssl
from typing import Any
from urllib.parse import urlsplit

from authlib.integrations.starlette_client import OAuth
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.middleware.sessions import SessionMiddleware

from radloop.backend import Backend
from radloop.errors import BadGateway, Forbidden
from radloop.platform.settings import Oidc
from radloop.rules.users.sso import sign_in_with_claims
from radloop_api.permissions import Address
from radloop_api.routes.session import set_session_cookie

logger = logging.getLogger(__name__)
_PATH = "/sign-in/oidc"


def install(app: FastAPI, backend: Backend, provider: Oidc) -> None:
    base_url = backend.settings.base_url
    options = {"scope": provider.scopes, "code_challenge_method": "S256", "timeout": 15}
    client: Any = OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret and provider.client_secret.get_secret_value(),
        server_metadata_url=provider.metadata_url,
        client_kwargs=options | {"trust_env": False, "verify": ssl.create_default_context()},
    )
    # Holds the state, nonce and verifier while the browser is at the provider.
    app.add_middleware(
        SessionMiddleware,
        secret_key=backend.keys.digest("sign-on cookie").hex(),
        session_cookie="radloop_sign_on",
        max_age=600,
        path=_PATH,
        https_only=base_url.startswith("https://"),
    )

    @app.get(_PATH, include_in_schema=False)
    async def go_to_provider(request: Request, next: str = "") -> Response:
        request.session["next"] = urlsplit(base_url + next).path if next.startswith("/") else "/"
        try:
            redirect: Response = await client.authorize_redirect(request, f"{base_url}{_PATH}/return")
        except Exception as error:
            logger.warning("The sign-on provider cannot be reached (%s).", type(error).__name__)
            raise BadGateway(
                "The sign-on provider cannot be reached. `radloop doctor` gives the cause."
            ) from None
        return redirect

    @app.get(f"{_PATH}/return", include_in_schema=False)
    async def return_from_provider(request: Request, address: Address) -> Response:
        try:
            token = await client.authorize_access_token(request)
            claims = dict(token["userinfo"])  # of the ID token, which Authlib has verified
            if (
                provider.groups_claim.split(".")[0] not in claims
                and "userinfo_endpoint" in client.server_metadata
            ):
                claims = dict(await client.userinfo(token=token)) | claims
        except Exception as error:  # of OAuth, JOSE and HTTP alike
            logger.warning("A single sign-on was refused (%s).", type(error).__name__)
            raise Forbidden(f"The sign-on did not complete ({type(error).__name__}). Try again.") from None
        secret = await run_in_threadpool(sign_in_with_claims, backend, provider, claims, address)
        path = request.session.pop("next", "/")
        response = RedirectResponse(base_url + ("/?enter=true" if path == "/" else path), 303)
        set_session_cookie(response, backend, secret)
        return response
