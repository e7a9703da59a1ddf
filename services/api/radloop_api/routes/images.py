import json
from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from radloop.backend import Backend
from radloop.errors import Conflict
from radloop.imaging.ct.nifti import NIFTI
from radloop.imaging.radiograph.decode import DICOM, PNG
from radloop.rules.audit import record
from radloop.rules.images import storage
from radloop.rules.images.access import get_image
from radloop.rules.images.uploads import tables_in_zips
from radloop.rules.models.scores import load_scores
from radloop.rules.projects.lookup import get_project
from radloop.rules.queue.blinding import unblind_for_listing
from radloop.schemas.base import Name
from radloop.schemas.boxes import BlackOut
from radloop.schemas.images import (
    ImageOut,
    ImagePage,
    ImageQuery,
    ImageStatus,
    ImageUploadResults,
    Review,
    ReviewResult,
)
from radloop.schemas.imaging import Drawings
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.curation.browse import describe_images, list_images
from radloop.workflows.curation.repair import repairing
from radloop.workflows.curation.review import black_out, review_images
from radloop.workflows.importing.mask_storage import load_mask
from radloop.workflows.ingest.assembly import assemble
from radloop.workflows.intake import ingest
from radloop_api.multipart import FILES_AND_PATIENTS, Files
from radloop_api.permissions import Anyone, Engineer, EngineerProject, Server

router = APIRouter(tags=["images"])
uploads = APIRouter(prefix="/projects/{project_id}", tags=["images"])


def binary(*media_types: str) -> dict[str, Any]:
    """Route options for a reply that is a file."""
    return {"response_class": Response, "responses": {200: {"content": {kind: {} for kind in media_types}}}}


def _engineer_image(user: Engineer, image_id: UUID, backend: Server) -> Image:
    with backend.database.read() as db:
        return get_image(db, image_id, user)


def _open(backend: Backend, image_id: UUID, user: User, action: str) -> Image:
    with backend.database.write() as db:
        image = get_image(db, image_id, user)
        record(db, user, action, project_id=image.project_id, subject=image.id)
    return image


def _viewed_image(user: Anyone, image_id: UUID, backend: Server) -> Image:
    return _open(backend, image_id, user, "image.view")


def _unblind(backend: Backend, project: Project, images: list[ImageOut], user: User) -> None:
    labelled = [
        image.id for image in images if image.findings or image.retired_findings or image.imported_boxes
    ]
    unblind_for_listing(backend.database, project.id, labelled, user)


def _describe(backend: Backend, project_id: int, image_id: UUID, user: User) -> ImageOut:
    with backend.database.read() as db:
        project = get_project(db, project_id)
        described = describe_images(db, project, [image_id], load_scores(backend.objects, project))
    _unblind(backend, project, described, user)
    return described[0]


EngineerImage = Annotated[Image, Depends(_engineer_image)]
ViewedImage = Annotated[Image, Depends(_viewed_image)]


@uploads.post("/images", openapi_extra=FILES_AND_PATIENTS)
def upload_images(
    project: EngineerProject,
    files: Files,
    user: Engineer,
    backend: Server,
    cohort: Annotated[Name | None, Query(description="The images' patients are never trained on.")] = None,
    return_tables: Annotated[bool, Query(description="Send back the tables that lie in zips.")] = False,
) -> ImageUploadResults:
    """A verdict for each file, and for each file inside a zip. Sending a file again adds nothing."""
    results = ingest(backend, project, [replace(file, cohort=cohort) for file in files], by=user)
    return ImageUploadResults(results=results, tables=tables_in_zips(files) if return_tables else [])


@router.get("/projects/{project_id}/images")
def get_images(
    project: EngineerProject, query: Annotated[ImageQuery, Query()], user: Engineer, backend: Server
) -> ImagePage:
    """The queue will not give you an image whose label you have been shown."""
    with backend.database.read() as db:
        page = list_images(db, project, query, load_scores(backend.objects, project))
    _unblind(backend, project, page.images, user)
    return page


@router.get("/images/{image_id}")
def get_image_details(image: EngineerImage, user: Engineer, backend: Server) -> ImageOut:
    return _describe(backend, image.project_id, image.id, user)


@router.post("/images/{image_id}/complete")
def complete_series(image: EngineerImage, user: Engineer, backend: Server) -> ImageOut:
    """Say that a CT series has all its slices, so that it need not wait to be assembled.

    If it is a copy of a volume in the project, the reply is that volume.
    """
    image, twin = assemble(backend, image.id)
    return _describe(backend, image.project_id, twin or image.id, user)


@router.post("/projects/{project_id}/images/review")
def review(project: EngineerProject, body: Review, user: Engineer, backend: Server) -> ReviewResult:
    """Release held images or hold them; exclude images or include them again; or discard their pixels for good."""
    return review_images(backend, project, body, by=user)


@router.post("/images/{image_id}/black-out", status_code=204)
def black_out_boxes(image: EngineerImage, body: BlackOut, user: Engineer, backend: Server) -> None:
    """Overwrite rectangles in the stored file, for good. A held image stays held until it is released."""
    black_out(backend, image, body.boxes, by=user)


@router.get("/images/{image_id}/rendered", **binary(PNG))
def get_rendered(image: ViewedImage, backend: Server) -> Response:
    """An 8-bit PNG at full size, as the image is first shown. Of a volume, the middle slice."""
    return Response(repairing(backend, image, storage.load_picture).rendered_png(), media_type=PNG)


@router.get("/images/{image_id}/pixels", **binary("application/octet-stream"))
def get_pixels(
    user: Anyone,
    image_id: UUID,
    backend: Server,
    prefetch: Annotated[bool, Query(description="It is not shown yet. Post to `/view` when it is.")] = False,
) -> Response:
    """Raw little-endian samples at full depth, larger being brighter.

    The header `Radloop-Layout` is JSON: `width`, `height`, `channels`, `bytes` for each sample, the levels
    `black` and `white` of the first view, and `window`, which is those two in the file's own values.
    Of a volume it is the middle slice, plus 32,768.
    """
    image = _open(backend, image_id, user, "image.prefetch" if prefetch else "image.view")
    samples, layout = repairing(backend, image, storage.load_picture).samples()
    return Response(
        samples, media_type="application/octet-stream", headers={"Radloop-Layout": json.dumps(layout)}
    )


@router.post("/images/{image_id}/view", status_code=204)
def note_view(image: ViewedImage) -> None:
    """Tell the audit log that a prefetched image is now on the screen. 409 if it may no longer be read."""
    if image.status not in (ImageStatus.READY, ImageStatus.EXCLUDED):
        raise Conflict(f"This image is now {image.status}.")


@router.get("/images/{image_id}/preview", **binary(PNG))
def get_preview(
    user: Anyone, image_id: UUID, backend: Server, remove_drawings: Drawings = Drawings.OFF
) -> Response:
    """The first view at 512 pixels or less, as models are given it under that setting."""
    image = _open(backend, image_id, user, "image.thumbnail")
    return Response(
        repairing(backend, image, partial(storage.load_preview, remove=remove_drawings)), media_type=PNG
    )


@router.get("/images/{image_id}/file", **binary(DICOM, PNG, NIFTI))
def get_file(image: ViewedImage, backend: Server) -> Response:
    """The stored, de-identified file. That of a volume is gzipped NIfTI."""
    headers = {"Content-Disposition": f'attachment; filename="{storage.file_name(image)}"'}
    pieces = repairing(backend, image, storage.stream_file)
    return StreamingResponse(pieces, media_type=image.media_type, headers=headers)


@router.get("/images/{image_id}/mask", **binary(PNG, NIFTI))
def get_mask(image: EngineerImage, backend: Server) -> Response:
    return Response(load_mask(backend, image), media_type=NIFTI if image.media_type == NIFTI else PNG)
