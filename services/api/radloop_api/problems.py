"""Every error as RFC 9457 problem details, or as a page where a page was asked for."""

import logging
from http import HTTPStatus
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic_core import to_jsonable_python
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from radloop.errors import RadloopError, TooManyAttempts
from radloop.platform import logs
from radloop.platform.database.engine import is_outage
from radloop.schemas.base import Problem
from radloop_api.templating import render

logger = logging.getLogger(__name__)


class _TooLargeAsProblem:
    """Starlette's body limit answers in plain text, past the exception handlers."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        too_large = False

        async def send_unless_too_large(message: Message) -> None:
            nonlocal too_large
            too_large |= message.get("status") == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            if not too_large:
                await send(message)

        await self.app(scope, receive, send_unless_too_large)
        if too_large:
            detail = "The request is larger than this server's limit. Send less at a time."
            await _reply(Request(scope), HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)(scope, receive, send)


def install(app: FastAPI) -> None:
    app.add_middleware(_TooLargeAsProblem)

    @app.exception_handler(RadloopError)
    async def known(request: Request, error: RadloopError) -> Response:
        response = _reply(request, error.status, str(error), **error.extensions)
        if isinstance(error, TooManyAttempts):
            response.headers["Retry-After"] = str(error.seconds)
        return response

    @app.exception_handler(HTTPException)
    async def http(request: Request, error: HTTPException) -> Response:
        response = _reply(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # The offending input is not repeated: it may be a password.
        causes = [
            f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()[:10]
        ]
        return _reply(request, 422, "; ".join(causes).encode(errors="replace").decode())

    @app.exception_handler(IntegrityError)
    async def raced(request: Request, error: IntegrityError) -> Response:
        logger.warning("Two requests made the same change at once (%s).", type(error.orig).__name__)
        return _reply(request, 409, "Another request made the same change at the same moment. Try again.")

    @app.exception_handler(SQLAlchemyError)
    async def database_down(request: Request, error: SQLAlchemyError) -> Response:
        if not is_outage(error):
            raise error
        logger.warning("The database is unavailable: %s", getattr(error, "orig", error))
        return _reply(request, 503, "The database is unavailable. Try again.")

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        request_id = logs.context.get({}).get("request_id", "")
        response = _reply(
            request, 500, f"Something went wrong. The server's log has it under the id {request_id}."
        )
        response.headers["X-Request-ID"] = request_id  # this reply does not pass through the middleware
        return response


def _reply(request: Request, status: int, detail: str, **extensions: object) -> Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    path = request.url.path
    if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
        if status == HTTPStatus.UNAUTHORIZED:
            return RedirectResponse(f"/sign-in?next={quote(path)}", HTTPStatus.SEE_OTHER)
        return render(request, "problem", status_code=status, problem=problem)
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    body = problem.model_dump() | to_jsonable_python(extensions)
    return JSONResponse(body, status, headers, media_type="application/problem+json")
