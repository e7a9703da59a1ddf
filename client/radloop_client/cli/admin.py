"""What an admin does through the API."""

from pathlib import Path
from typing import Annotated
from uuid import UUID

import typer

from radloop.errors import Conflict
from radloop_client.cli.terminal import connect, show_table

app = typer.Typer()


@app.command()
def audit(
    output: Annotated[Path, typer.Argument(dir_okay=False, help="A .csv or .jsonl file.")],
    after: Annotated[int, typer.Option(min=0, help="The last id of an earlier export.")] = 0,
) -> None:
    """Export the audit log."""
    from radloop.files import replacing

    with replacing(output) as file:
        connect().download(
            "/audit/export",
            file,
            format="csv" if output.suffix.lower() == ".csv" else "jsonl",
            after=str(after),
        )


@app.command()
def erase(
    patient_id: Annotated[
        str | None, typer.Argument(help="As the hospital knows them. Asked for if left out.")
    ] = None,
    issuer: Annotated[str | None, typer.Option(help="Needed if several have sent that id.")] = None,
    image: Annotated[str | None, typer.Option(help="Instead, the id of one of their images.")] = None,
    theirs: Annotated[
        list[UUID] | None, typer.Option(help="An image in conflict to erase. May be repeated.")
    ] = None,
    not_theirs: Annotated[list[UUID] | None, typer.Option(help="One that is another patient's.")] = None,
    all_theirs: Annotated[
        bool,
        typer.Option(
            "--all-theirs", help="Every other image in conflict is theirs, as when they have two ids."
        ),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Erase a patient from every project, for good."""
    who = {
        "patient_id": patient_id or (None if image else typer.prompt("Patient id")),
        "issuer": issuer,
        "image_id": image,
        "theirs": theirs or [],
        "not_theirs": not_theirs or [],
    }
    client = connect()
    erasure = client.erase_patient(**who, dry_run=True)
    if erasure.conflicts and all_theirs:
        who["theirs"] = [*(theirs or []), *(each.image_id for each in erasure.conflicts)]
        erasure = client.erase_patient(**who, dry_run=True)
    if erasure.conflicts:
        conflicts = [(each.image_id, each.project, "; ".join(each.arrivals)) for each in erasure.conflicts]
        show_table(["Image", "Project", "Came as"], conflicts)
        raise Conflict(
            "These came with another patient's id too. Say whose they are, with --theirs and --not-theirs."
        )
    name = f"patient {erasure.patient_id}" if erasure.patient_id else f"the patient of image {image}"
    rows = [
        (
            p.project,
            p.images,
            p.synthetic_images,
            p.open_flags,
            ", ".join(map(str, p.models)),
            ", ".join(map(str, p.generators)),
        )
        for p in erasure.projects
    ]
    show_table(
        [
            "Project",
            "Images",
            "Synthetic images",
            "Open flags",
            "Models that saw them",
            "Generators that saw them",
        ],
        rows,
    )
    if staying := sum(each.grouped_images for each in erasure.projects):
        typer.echo(f"Images that share their split but have another id or none, and so stay: {staying:,}.")
    if not yes:
        typer.confirm(f"Erase {name} for good?", abort=True)
    erasure = client.erase_patient(**who, confirm=erasure.confirm)
    typer.echo("Erased." if erasure.files_deleted else "Erased. The files go when the running backup ends.")
