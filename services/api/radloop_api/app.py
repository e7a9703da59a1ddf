from importlib.metadata import version
from importlib.resources import files

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles

from radloop.backend import Backend
from radloop.schemas.base import Problem
from radloop_api import pages, problems
from radloop_api.headers import SecurityHeaders
from radloop_api.monitoring import Monitor, Observed
from radloop_api.routes import (
    audit,
    cycles,
    dicomweb,
    exports,
    images,
    imports,
    labels,
    leads,
    models,
    patients,
    projects,
    queue,
    server,
    session,
    synthetic,
    users,
)

_MAX_JSON_BYTES = 2**22


def create_app(backend: Backend) -> FastAPI:
    app = FastAPI(
        title="radloop",
        summary="Annotation and active learning for radiology. A research tool, not a diagnostic device.",
        version=version("radloop"),
        openapi_url=None,  # `pages` serves it, to signed-in users
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    problems.install(app)
    app.add_middleware(SecurityHeaders, https=backend.settings.base_url.startswith("https://"))
    if provider := backend.settings.oidc:
        from radloop_api import sso  # Authlib is slow to import

        sso.install(app, backend, provider)
    if origins := backend.settings.viewer_origins:
        # For a web viewer such as OHIF: reading only, by token and never by cookie.
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_headers=["Authorization"])

    app.state.monitor = Monitor(backend)
    app.add_middleware(Observed, monitor=app.state.monitor)

    api = APIRouter(prefix="/api/v1", responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}})
    for module in (
        session,
        users,
        projects,
        queue,
        leads,
        images,
        labels,
        imports,
        cycles,
        models,
        synthetic,
        exports,
        dicomweb,
        patients,
        audit,
    ):
        api.include_router(module.router, max_body_size=_MAX_JSON_BYTES)
    for module in (images, imports, models, dicomweb):
        api.include_router(module.uploads, max_body_size=backend.settings.max_upload_bytes)
    app.include_router(api)
    app.include_router(server.router)
    app.include_router(pages.router)
    app.mount("/static/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))
    app.mount("/static", StaticFiles(packages=[("radloop_api", "static")]))

    return app
