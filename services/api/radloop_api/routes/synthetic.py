from fastapi import APIRouter, Response

from radloop.imaging.radiograph.decode import PNG
from radloop.rules.audit import record
from radloop.rules.images.storage import preview_key
from radloop.rules.projects.lock import lock_project
from radloop.rules.synthetic.report import sheet_storage_id, synthetic_report
from radloop.schemas.synthetic import ContactSheet, Generate, Generated, SheetVerdicts, SyntheticReport
from radloop.workflows.synthetic.contact_sheet import judge_sheet, next_sheet
from radloop.workflows.synthetic.on_request import generate_from
from radloop_api.permissions import Anyone, Engineer, EngineerProject, MemberProject, Number, Server
from radloop_api.routes.images import EngineerImage, binary

router = APIRouter(tags=["synthetic images"])


@router.get("/projects/{project_id}/synthetic")
def get_synthetic_report(project: EngineerProject, backend: Server) -> SyntheticReport:
    """The generators, their quality, and whether their images have helped."""
    with backend.database.read() as db:
        return synthetic_report(db, project)


@router.get("/projects/{project_id}/generators/{generator_id}/sheet", **binary(PNG))
def get_sample_sheet(
    project: EngineerProject, generator_id: Number, user: Engineer, backend: Server
) -> Response:
    """Generated images, beside the real ones that they came from or are nearest to."""
    with backend.database.write() as db:
        storage_id = sheet_storage_id(db, project, generator_id)
        record(db, user, "generator.view", project_id=project.id, subject=generator_id)
    return Response(backend.objects.get(preview_key(storage_id)), media_type=PNG)


@router.post("/images/{image_id}/generate")
def generate(image: EngineerImage, body: Generate, user: Engineer, backend: Server) -> Generated:
    """With the stored class-aware GAN. Those that pass the screen go to the front of the synthetic queue."""
    return generate_from(backend, image, body, by=user)


@router.post("/projects/{project_id}/contact-sheet")
def get_contact_sheet(project: MemberProject, user: Anyone, backend: Server) -> ContactSheet:
    """The next synthetic images that nobody has read or passed. You may then open them."""
    with backend.database.write() as db:
        return next_sheet(db, project, user)


@router.put("/projects/{project_id}/contact-sheet", status_code=204)
def judge_contact_sheet(project: MemberProject, body: SheetVerdicts, user: Anyone, backend: Server) -> None:
    with backend.database.write() as db:
        judge_sheet(db, lock_project(db, project.id), body, by=user)
