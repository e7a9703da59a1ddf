"""Each project is a DICOMweb service of its own, behind the same permissions as the rest."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from pydicom.uid import ExplicitVRLittleEndian
from sqlalchemy import ColumnElement, and_

from radloop.errors import NotFound
from radloop.imaging.dicom import decode_frames
from radloop.imaging.radiograph.decode import DICOM, PNG, to_picture
from radloop.rules.images import storage
from radloop.rules.images.access import shown_to
from radloop.schemas.dicomweb import Pull, PullResult
from radloop.workflows.dicomweb import retrieve, search
from radloop.workflows.dicomweb.instances import UIDS, Instance
from radloop.workflows.dicomweb.multipart import join_parts, split_parts
from radloop.workflows.dicomweb.pull import pull
from radloop.workflows.dicomweb.store import store_instances
from radloop_api.permissions import Anyone, Engineer, EngineerProject, MemberProject, Server
from radloop_api.routes.images import binary

router = APIRouter(prefix="/projects/{project_id}", tags=["DICOMweb"])
uploads = APIRouter(prefix="/projects/{project_id}", tags=["DICOMweb"])

_JSON = "application/dicom+json"
_STUDY = "/dicomweb/studies/{study_uid}"
_SERIES = _STUDY + "/series/{series_uid}"
_INSTANCE = _SERIES + "/instances/{sop_uid}"
_LEVELS = {"studies": search.Level.STUDY, "series": search.Level.SERIES, "instances": search.Level.INSTANCE}


async def _scope(project: MemberProject, user: Anyone, request: Request) -> ColumnElement[bool]:
    uids = {name: uid for name, uid in request.path_params.items() if name.endswith("_uid")}
    if not all(uid.isprintable() for uid in uids.values()):
        raise NotFound("That is not a UID.")
    return and_(shown_to(project.id, user), *(UIDS[name] == uid for name, uid in uids.items()))


Scope = Annotated[ColumnElement[bool], Depends(_scope)]


def _instances(scope: Scope, user: Anyone, backend: Server) -> list[Instance]:
    with backend.database.write() as db:
        return retrieve.open_instances(db, scope, by=user)


async def _root(project: MemberProject, backend: Server) -> str:
    # Not from the Host header: dicomweb-client, for one, leaves the port out of it.
    return f"{backend.settings.base_url}/api/v1/projects/{project.id}/dicomweb"


Instances = Annotated[list[Instance], Depends(_instances)]
Root = Annotated[str, Depends(_root)]


def search_objects(scope: Scope, root: Root, request: Request, backend: Server) -> Response:
    """QIDO-RS."""
    with backend.database.read() as db:
        level = _LEVELS[request.url.path.rsplit("/")[-1]]
        matches = search.search(db, scope, level, request.query_params.multi_items(), root)
    response = JSONResponse(matches.results, media_type=_JSON)
    for warning in matches.warnings:
        response.headers.append("Warning", f'299 radloop "{warning}"')
    return response


def retrieve_objects(instances: Instances, request: Request, backend: Server) -> Response:
    """WADO-RS."""
    return _multipart(request, DICOM, (each.file(backend.objects) for each in instances))


def retrieve_metadata(instances: Instances, root: Root, backend: Server) -> Response:
    headers = [retrieve.metadata(each.dataset(backend.objects), each.url(root)) for each in instances]
    return JSONResponse(headers, media_type=_JSON)


def retrieve_pixels(instances: Instances, request: Request, backend: Server) -> Response:
    frames = retrieve.frames(instances[0].dataset(backend.objects), request.path_params.get("frames"))
    return _multipart(request, "application/octet-stream", frames)


def retrieve_rendered(instances: Instances, request: Request, backend: Server) -> Response:
    instance = instances[0]
    accept = request.headers.get("accept", "")
    if instance.slice:
        dataset = instance.dataset(backend.objects)
        picture = to_picture(next(decode_frames(dataset))[0], dataset)
    else:
        picture = storage.load_picture(backend.objects, instance.image)
    if PNG in accept and "image/jpeg" not in accept:
        return Response(picture.rendered_png(), media_type=PNG)
    return Response(picture.rendered_jpeg(), media_type="image/jpeg")


async def store_objects(
    project: EngineerProject, user: Engineer, request: Request, backend: Server
) -> Response:
    """STOW-RS. Instances are de-identified like any upload, so they are found again under new UIDs."""
    parts = await run_in_threadpool(
        split_parts, request.headers.get("content-type", ""), await request.body()
    )
    study_uid = request.path_params.get("study_uid")
    status, reply = await run_in_threadpool(store_instances, backend, project, parts, study_uid, by=user)
    return JSONResponse(reply, status, media_type=_JSON)


@router.post("/pull")
def pull_from_pacs(project: EngineerProject, body: Pull, user: Engineer, backend: Server) -> PullResult:
    """Import what a PACS finds for a query. Needs `can_reidentify`. Repeat with `next_offset` until it is null."""
    return pull(backend, project, body, by=user)


def _multipart(request: Request, media_type: str, parts: Iterable[bytes]) -> Response:
    wanted = request.headers.get("accept", "*/*").replace('"', "").split(",")
    syntaxes = [each.partition("transfer-syntax=")[2].split(";")[0].strip() for each in wanted]
    if not {"", "*", ExplicitVRLittleEndian} & set(syntaxes):
        raise HTTPException(406, f"Only the transfer syntax {ExplicitVRLittleEndian} is served.")
    content_type, body = join_parts(media_type, parts, f"; transfer-syntax={ExplicitVRLittleEndian}")
    return StreamingResponse(body, media_type=content_type)


def _add(to: APIRouter, method: str, endpoint: Callable[..., Any], media_type: str, *paths: str) -> None:
    """One function serves several paths, so their UIDs are declared here and not in its signature."""
    for number, path in enumerate(paths, 1):
        names = re.findall(r"\{(\w+)\}", path)
        declared = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
        ]
        options: dict[str, Any] = {
            "name": f"{endpoint.__name__}_{number}",
            "openapi_extra": {"parameters": declared},
        }
        summary = endpoint.__name__.replace("_", " ").capitalize()
        to.add_api_route(path, endpoint, methods=[method], summary=summary, **options, **binary(media_type))


_SEARCHES = [f"/dicomweb/{level}" for level in _LEVELS] + [
    f"{_STUDY}/series",
    f"{_STUDY}/instances",
    f"{_SERIES}/instances",
]
_add(router, "GET", search_objects, _JSON, *_SEARCHES)
_add(router, "GET", retrieve_objects, "multipart/related", _STUDY, _SERIES, _INSTANCE)
_add(router, "GET", retrieve_metadata, _JSON, *(f"{path}/metadata" for path in (_STUDY, _SERIES, _INSTANCE)))
_add(
    router,
    "GET",
    retrieve_pixels,
    "multipart/related",
    _INSTANCE + "/frames/{frames}",
    f"{_INSTANCE}/bulkdata/7FE00010",
)
_add(
    router, "GET", retrieve_rendered, "image/jpeg", f"{_INSTANCE}/rendered", f"{_INSTANCE}/frames/1/rendered"
)
_add(uploads, "POST", store_objects, _JSON, "/dicomweb/studies", _STUDY)
