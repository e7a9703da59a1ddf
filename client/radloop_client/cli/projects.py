import json
from typing import Annotated, Any, Literal

import typer

from radloop_client.cli.terminal import ProjectName, connect, open_project, pairs, show_table

app = typer.Typer(help="Projects, their settings and their members.", no_args_is_help=True)


@app.command()
def create(
    name: str,
    finding: Annotated[list[str] | None, typer.Option(help="Repeat it for each finding.")] = None,
    preset: Literal["nih-14", "veterinary-cardiomegaly", "tuberculosis-types"] | None = None,
    task: Annotated[
        Literal["multilabel", "multiclass"] | None, typer.Option(help="Default: multilabel.")
    ] = None,
    modality: Annotated[Literal["radiograph", "ct"] | None, typer.Option(help="Default: radiograph.")] = None,
) -> None:
    """Create a project from a preset, or from your own findings."""
    fields = {"findings": finding, "preset": preset, "task": task, "modality": modality}
    project = connect().create_project(name, **{field: value for field, value in fields.items() if value})
    typer.echo(f"Created project {project.id}, {project.name}: {', '.join(project.findings)}")


@app.command("list")
def list_projects() -> None:
    """List your projects."""
    rows = [(each.id, each.name, each.task, ", ".join(each.findings)) for each in connect().projects()]
    show_table(["Id", "Name", "Task", "Findings"], rows)


@app.command("set")
def change_settings(
    name: ProjectName,
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Lists take commas.")
    ] = None,
) -> None:
    """Change settings, and show them all."""
    client, project = open_project(name)
    current = project.settings.model_dump(mode="json")
    changes: dict[str, Any] = {}
    for key, value in pairs(settings).items():
        is_list = isinstance(current.get(key), list)
        changes[key] = (
            [item.strip() for item in value.split(",") if item.strip()] if is_list else value or None
        )
    if changes:
        current = client.change_settings(project.id, **changes).settings.model_dump(mode="json")
    show_table(["Setting", "Value"], [(key, json.dumps(value)) for key, value in current.items()])


@app.command()
def add_member(
    name: ProjectName,
    user: str,
    lead: Annotated[bool | None, typer.Option(help="Whether they adjudicate and see flags.")] = None,
) -> None:
    """Let a user into a project."""
    client, project = open_project(name)
    client.add_member(project.id, user, lead=lead)


@app.command()
def remove_member(name: ProjectName, user: str) -> None:
    """Take a user out of a project. Their reads stay."""
    client, project = open_project(name)
    client.remove_member(project.id, user)
