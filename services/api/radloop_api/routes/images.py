import json
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from radloop.audit.log import record
from radloop.boxes.schemas import BlackOut
from radloop.images import storage
from radloop.images.access import get_image
from radloop.images.browse import describe_images, list_images
from radloop.images.intake import ingest
from radloop.images.orm import Image
from radloop.images.review import black_out, review_images
from radloop.images.schemas import (
    ImageOut,
    ImagePage,
    ImageQuery,
    Review,
    ReviewResult,
    UploadResults,
)
from radloop.imaging.decode import DICOM, PNG
from radloop.imaging.schemas import Drawings
from radloop.masks.service import import_masks, load_mask
from radloop.models.scores import load_scores
from radloop.projects.service import get_project
from radloop.volumes.assembly import assemble
from radloop.volumes.nifti import NIFTI
from radloop_api.multipart import FILES_AND_PATIENTS, MANY_FILES, Files
from radloop_api.permissions import Anyone, Engineer, EngineerProject, Server

router = APIRouter(tags=["images"])
uploads = APIRouter(prefix="/projects/{project_id}", tags=["images"])


def binary(*media_types: str) -> dict[str, Any]:
    """Route options for a reply that is a file."""
    return {"response_class": Response, "responses": {200: {"content": {kind: {} for kind in media_types}}}}


def _engineer_image(user: Engineer, image_id: UUID, backend: Server) -> Image:
    with backend.database.read() as db:
        return get_image(db, image_id, user)


def _viewed_image(user: Anyone, image_id: UUID, backend: Server) -> Image:
    with backend.database.write() as db:
        image = get_image(db, image_id, user)
        record(db, user, "image.view", project_id=image.project_id, subject=image.id)
    return image


EngineerImage = Annotated[Image, Depends(_engineer_image)]
ViewedImage = Annotated[Image, Depends(_viewed_image)]


@uploads.post("/images", openapi_extra=FILES_AND_PATIENTS)
def upload_images(project: EngineerProject, files: Files, user: Engineer, backend: Server) -> UploadResults:
    """A verdict for each file, and for each file inside a zip. Sending a file again adds nothing."""
    return UploadResults(results=ingest(backend, project, files, by=user))


@uploads.post("/masks", openapi_extra=MANY_FILES)
def upload_masks(project: EngineerProject, files: Files, user: Engineer, backend: Server) -> UploadResults:
    """Lung masks, each named like its image."""
    return UploadResults(results=import_masks(backend, project, files, by=user))


@router.get("/projects/{project_id}/images")
def get_images(project: EngineerProject, query: Annotated[ImageQuery, Query()], backend: Server) -> ImagePage:
    with backend.database.read() as db:
        return list_images(db, project, query, load_scores(backend.objects, project))


@router.get("/images/{image_id}")
def get_image_details(image: EngineerImage, backend: Server) -> ImageOut:
    with backend.database.read() as db:
        project = get_project(db, image.project_id)
        return describe_images(db, project, [image.id], load_scores(backend.objects, project))[0]


@router.post("/images/{image_id}/complete")
def complete_series(image: EngineerImage, backend: Server) -> ImageOut:
    """Say that a CT series has all its slices, so that it need not wait to be assembled.

    If it is a copy of a volume in the project, the reply is that volume.
    """
    image, twin = assemble(backend, image.id)
    with backend.database.read() as db:
        project = get_project(db, image.project_id)
        return describe_images(db, project, [twin or image.id], load_scores(backend.objects, project))[0]


@router.post("/projects/{project_id}/images/review")
def review(project: EngineerProject, body: Review, user: Engineer, backend: Server) -> ReviewResult:
    """Release held images or hold them; exclude images or include them again; or discard their pixels for good."""
    return ReviewResult(changed=review_images(backend, project, body, by=user))


@router.post("/images/{image_id}/black-out", status_code=204)
def black_out_boxes(image: EngineerImage, body: BlackOut, user: Engineer, backend: Server) -> None:
    """Overwrite rectangles in the stored file, for good. A held image stays held until it is released."""
    black_out(backend, image, body.boxes, by=user)


@router.get("/images/{image_id}/rendered", **binary(PNG))
def get_rendered(image: ViewedImage, backend: Server) -> Response:
    """An 8-bit PNG at full size, as the image is first shown. Of a volume, the middle slice."""
    return Response(storage.load_picture(backend.objects, image).rendered_png(), media_type=PNG)


@router.get("/images/{image_id}/pixels", **binary("application/octet-stream"))
def get_pixels(image: ViewedImage, backend: Server) -> Response:
    """Raw little-endian samples at full depth, larger being brighter.

    The header `Radloop-Layout` is JSON: `width`, `height`, `channels`, `bytes` for each sample, and
    the levels `black` and `white` of the first view. Of a volume it is the middle slice, plus 32,768.
    """
    samples, layout = storage.load_picture(backend.objects, image).samples()
    return Response(
        samples, media_type="application/octet-stream", headers={"Radloop-Layout": json.dumps(layout)}
    )


@router.get("/images/{image_id}/preview", **binary(PNG))
def get_preview(image: ViewedImage, backend: Server, remove_drawings: Drawings = Drawings.OFF) -> Response:
    """The first view at 512 pixels or less, as models are given it under that setting."""
    return Response(storage.load_preview(backend.objects, image, remove_drawings), media_type=PNG)


@router.get("/images/{image_id}/file", **binary(DICOM, PNG, NIFTI))
def get_file(image: ViewedImage, backend: Server) -> Response:
    """The stored, de-identified file. That of a volume is gzipped NIfTI."""
    headers = {"Content-Disposition": f'attachment; filename="{storage.file_name(image)}"'}
    pieces = backend.objects.stream(storage.file_key(storage.stored(image)))
    return StreamingResponse(pieces, media_type=image.media_type, headers=headers)


@router.get("/images/{image_id}/mask", **binary(PNG, NIFTI))
def get_mask(image: EngineerImage, backend: Server) -> Response:
    return Response(load_mask(backend, image), media_type=NIFTI if image.media_type == NIFTI else PNG)
