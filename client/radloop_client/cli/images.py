"""Looking through a project's images, and deciding about them."""

from typing import Annotated, Literal
from uuid import UUID

import typer

from radloop_client.cli.terminal import ProjectName, connect, open_project, pairs, show_table

app = typer.Typer(help="List, release, exclude or discard images.", no_args_is_help=True)
Where = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as status=held or view=LL.")
]


@app.command("list")
def list_images(name: ProjectName, where: Where = None, limit: int = 50, offset: int = 0) -> None:
    """List images."""
    client, project = open_project(name)
    page = client.images(project.id, limit=limit, offset=offset, **pairs(where))
    rows = [(i.id, i.status, i.split, i.view, i.body_part, i.status_reason) for i in page.images]
    show_table(["Id", "Status", "Split", "View", "Body part", "Reason"], rows)
    typer.echo(f"{len(rows):,} of {page.total:,}")


@app.command()
def review(
    name: ProjectName,
    action: Literal["release", "hold", "exclude", "include", "discard"],
    image_ids: Annotated[list[UUID] | None, typer.Argument(metavar="[IMAGE_ID]...")] = None,
    where: Where = None,
    yes: Annotated[bool, typer.Option("--yes", help="Discard without asking.")] = False,
) -> None:
    """Release or hold, exclude or include, or discard for good: the images named, or all that match --where."""
    client, project = open_project(name)
    confirm = None
    if action == "discard" and not yes:
        preview = client.preview_review(project.id, action, image_ids or [], **pairs(where))
        typer.confirm(f"Delete the pixels of {preview.changed:,} images for good?", abort=True)
        confirm = preview.confirm
    changed = client.review(project.id, action, image_ids or [], confirm=confirm, **pairs(where))
    typer.echo(f"Images changed: {changed:,}")


@app.command()
def black_out(image_id: UUID, x: float, y: float, width: float, height: float) -> None:
    """Overwrite a rectangle, given in stored pixels, for good."""
    connect().black_out(image_id, [(x, y, width, height)])
