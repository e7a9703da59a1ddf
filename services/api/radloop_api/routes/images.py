from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response

from radloop.audit.log import record
from radloop.boxes.schemas import BlackOut
from radloop.images import storage
from radloop.images.access import get_image
from radloop.images.browse import list_images
from radloop.images.ingest import ingest
from radloop.images.orm import Image
from radloop.images.review import black_out, review_images
from radloop.images.schemas import ImagePage, ImageQuery, Review, ReviewResult, SourceOut, UploadResults
from radloop.images.sources import reidentify
from radloop.imaging.decode import DICOM, PNG
from radloop.masks.service import import_masks, load_mask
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
        return list_images(db, project, query)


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
    """An 8-bit PNG at full size, as the image is first shown."""
    return Response(storage.load_picture(backend.objects, image).rendered_png(), media_type=PNG)


@router.get("/images/{image_id}/file", **binary(DICOM, PNG))
def get_file(image: ViewedImage, backend: Server) -> Response:
    """The stored, de-identified file."""
    headers = {"Content-Disposition": f'attachment; filename="{storage.file_name(image)}"'}
    return Response(storage.load_file(backend.objects, image), media_type=image.media_type, headers=headers)


@router.get("/images/{image_id}/mask", **binary(PNG))
def get_mask(image: EngineerImage, backend: Server) -> Response:
    with backend.database.read() as db:
        return Response(load_mask(db, image), media_type=PNG)


@router.get("/images/{image_id}/source", response_model_exclude_none=True)
def get_source(image: EngineerImage, user: Engineer, backend: Server) -> list[SourceOut]:
    """The names and ids that the image arrived with. Needs `can_reidentify`, and is audited."""
    with backend.database.write() as db:
        return reidentify(db, backend.keys, image, by=user)
