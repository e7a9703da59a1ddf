from typing import Annotated, Literal

import typer

from radloop_client.cli.terminal import connect, show_table

app = typer.Typer(help="Users, invitations and API tokens.", no_args_is_help=True)
Role = Literal["reader", "engineer", "admin"]


@app.command()
def add(
    name: str,
    role: Role = "reader",
    project: Annotated[list[str] | None, typer.Option(help="Make them a member. May be repeated.")] = None,
    sso: Annotated[
        bool, typer.Option("--sso", help="They will come by single sign-on, under this name.")
    ] = False,
) -> None:
    """Create a user, and print their invitation link."""
    client = connect()
    projects = [client.find_project(each) for each in project or []]
    client.create_user(name, role, sso=sso)
    for each in projects:
        client.add_member(each.id, name)
    typer.echo(f"{client.url}/sign-in" if sso else client.create_link(name).url)


@app.command("list")
def list_users() -> None:
    """List users."""
    rows = [(u.name, u.role, "yes" * u.can_reidentify, "yes" * u.disabled) for u in connect().users()]
    show_table(["Name", "Role", "May re-identify", "Disabled"], rows)


@app.command("set")
def change(
    name: str,
    role: Role | None = None,
    reidentify: Annotated[
        bool | None, typer.Option(help="Whether they may see source names and ids.")
    ] = None,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable")] = None,
    sso: Annotated[bool | None, typer.Option(help="Move the account to or from single sign-on.")] = None,
) -> None:
    """Change a user's role or permissions."""
    connect().change_user(name, role=role, can_reidentify=reidentify, disabled=disabled, sso=sso)


@app.command()
def link(name: str) -> None:
    """Print a one-time sign-in link. Using it resets the password."""
    typer.echo(connect().create_link(name).url)


@app.command()
def token(
    name: str,
    label: str | None = None,
    days: Annotated[int | None, typer.Option(help="Default: the most allowed.")] = None,
) -> None:
    """Print a new API token. It is not shown again."""
    typer.echo(connect().create_token(name, label, days).token)


@app.command()
def tokens(name: str) -> None:
    """List a user's live API tokens."""
    show_table(
        ["Id", "Label", "Created", "Expires"],
        [
            (t.id, t.label, f"{t.created_at:%F %R}", t.expires_at and t.expires_at.date())
            for t in connect().tokens(name)
        ],
    )


@app.command()
def revoke(name: str, token_id: int) -> None:
    """Revoke an API token."""
    connect().revoke_token(name, token_id)
