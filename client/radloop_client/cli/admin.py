"""What an admin does through the API."""

from pathlib import Path
from typing import Annotated

import typer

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
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Erase a patient from every project, for good."""
    who = {
        "patient_id": patient_id or (None if image else typer.prompt("Patient id")),
        "issuer": issuer,
        "image_id": image,
    }
    client = connect()
    erasure = client.erase_patient(**who, dry_run=not yes)
    rows = [
        (
            p.project,
            p.images,
            p.synthetic_images,
            ", ".join(map(str, p.models)),
            ", ".join(map(str, p.generators)),
        )
        for p in erasure.projects
    ]
    show_table(
        ["Project", "Images", "Synthetic images", "Models that saw them", "Generators that saw them"], rows
    )
    if not yes:
        typer.confirm("Erase these for good?", abort=True)
        erasure = client.erase_patient(**who)
    typer.echo("Erased." if erasure.files_deleted else "Erased. The files go when the running backup ends.")
