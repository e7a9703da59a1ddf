"""Promise 8: every route needs a user and membership. Also sign-in, tokens and the audit log."""

import re
from datetime import timedelta
from uuid import UUID

import pytest
from sqlalchemy import delete, select, update
from sqlalchemy.exc import DBAPIError

from radloop.tables.audit import AuditEvent
from radloop.tables.base import utcnow
from radloop.tables.labels import Read
from radloop.tables.users import Token, User
from radloop_client import Client
from tests.support.site import ABSENT, drain, page_headers, refused, unique

PUBLIC = {"GET /health", "GET /health/live", "POST /api/v1/session", "POST /api/v1/session/link"}
FOR_READERS = {
    "DELETE /api/v1/session",
    "DELETE /api/v1/tasks/{task_id}/skip",
    "POST /api/v1/images/{image_id}/view",
    "GET /metrics",
    "GET /api/v1/me",
    "PUT /api/v1/me/password",
    "GET /api/v1/projects",
    "GET /api/v1/projects/{project_id}",
    "POST /api/v1/projects/{project_id}/queue/next",
    "GET /api/v1/projects/{project_id}/queue",
    "GET /api/v1/projects/{project_id}/findings",
    "POST /api/v1/projects/{project_id}/contact-sheet",
    "PUT /api/v1/projects/{project_id}/contact-sheet",
    "GET /api/v1/tasks/{task_id}",
    "DELETE /api/v1/tasks/{task_id}/lease",
    "PUT /api/v1/tasks/{task_id}/flag",
    "GET /api/v1/images/{image_id}/pixels",
    "GET /api/v1/images/{image_id}/preview",
    "PUT /api/v1/tasks/{task_id}/read",
    "POST /api/v1/tasks/{task_id}/skip",
    "GET /api/v1/images/{image_id}/rendered",
    "GET /api/v1/images/{image_id}/file",
}
FOR_ADMINS = {
    *("POST /api/v1/users", "PATCH /api/v1/users/{name}", "POST /api/v1/users/{name}/links"),
    *(
        "GET /api/v1/users/{name}/tokens",
        "POST /api/v1/users/{name}/tokens",
        "DELETE /api/v1/users/{name}/tokens/{token_id}",
    ),
    *(
        "GET /api/v1/audit",
        "GET /api/v1/audit/export",
        "GET /api/v1/audit/check",
        "POST /api/v1/patients/erase",
    ),
}
BODIES = {
    "flag": {"comment": "urgent"},
    "serving": {"version": None},
    "read": {"findings": ABSENT},
    "skip": {"reason": "poor_quality"},
}


def routes(site):
    return [
        f"{method.upper()} {path}" for path, item in site.app.openapi()["paths"].items() for method in item
    ]


def call(http, site, route, ids):
    ids = ids | {"part": "card"}
    method, path = route.split()
    url = site.url + re.sub(r"\{(\w+)\}", lambda match: str(ids.get(match[1], 1)), path)
    return http.request(method, url, json=BODIES.get(path.rsplit("/")[-1], {}))


@pytest.fixture(scope="module")
def world(site):
    project = site.project()
    site.add_images(project, 3)
    reader = site.user("reader", project)
    task = reader.next_task(project)
    cycle = site.admin.start_cycle(project)
    ids = {"project_id": project, "image_id": task.image_id, "task_id": task.task_id, "cycle_id": cycle.id}
    return reader, ids | {"name": "admin"}


def test_only_health_and_sign_in_answer_without_a_user(site, world):
    with site.anonymous() as http:
        answers = {route: call(http, site, route, world[1]) for route in routes(site)}
        assert {route for route, answer in answers.items() if answer.status_code != 401} == PUBLIC
        project = world[1]["project_id"]
        for page in (
            "/",
            "/docs",
            "/openapi.json",
            "/account",
            f"/projects/{project}",
            f"/projects/{project}/read",
        ):
            assert http.get(page).status_code == 401
            assert http.get(page, headers={"Accept": "text/html"}).headers["location"].startswith("/sign-in")
    problem = answers["GET /api/v1/me"]
    assert problem.headers["content-type"] == "application/problem+json"
    assert problem.json().keys() == {"type", "title", "status", "detail"}


@pytest.mark.parametrize("role", ["reader", "engineer", "admin"])
def test_outsiders_reach_nothing_in_a_project(site, world, role):
    outsider = site.user(role)
    scoped = [route for route in routes(site) if re.search(r"\{(project|image|task|cycle)_id\}", route)]
    if role == "admin":
        scoped = [route for route in scoped if "/members" not in route]
    assert len(scoped) > 15
    assert [route for route in scoped if call(outsider.http, site, route, world[1]).status_code != 403] == []


def test_readers_reach_only_what_reading_needs(site, world):
    reader, ids = world
    reached = {route for route in routes(site) if call(reader.http, site, route, ids).status_code != 403}
    viewer = {route for route in routes(site) if route.startswith("GET") and "/dicomweb/" in route}
    assert reached - PUBLIC == FOR_READERS | viewer


@pytest.mark.parametrize(
    ("role", "barred"), [("engineer", FOR_ADMINS), ("admin", set())], ids=["engineer", "admin"]
)
def test_members_with_a_higher_role_reach_the_rest(site, role, barred):
    project = site.project()
    site.add_images(project, 2)
    user = site.user(role, project, can_reidentify=True)
    task, other = user.next_task(project), site.user().me().name
    ids = {"project_id": project, "image_id": task.image_id, "task_id": task.task_id, "name": other}
    ids["cycle_id"] = user.start_cycle(project).id
    statuses = {route: call(user.http, site, route, ids).status_code for route in routes(site)}
    assert {route for route, status in statuses.items() if status in (401, 403, 500)} == barred


def test_a_removed_member_loses_access_at_once(site):
    project = site.project()
    site.add_images(project, 1)
    reader = site.user("reader", project)
    task = reader.next_task(project)
    site.admin.remove_member(project, reader.me().name)
    with refused(403):
        reader.rendered(task.image_id)
    with refused(403):
        reader.submit_read(task.task_id, ABSENT)


def test_tokens_are_hashed_and_revocable(site):
    name = site.admin.create_user(unique("user"), "reader").name
    issued = site.admin.create_token(name)
    assert issued.token[3:] not in repr(site.query(select(Token.__table__)))
    client = Client(site.url, issued.token)
    assert client.me().name == name
    site.admin.revoke_token(name, issued.id)
    with refused(401):
        client.me()


def test_a_disabled_user_is_shut_out_and_the_last_admin_stays(own_site):
    engineer = own_site.user("engineer")
    own_site.admin.change_user(engineer.me().name, disabled=True)
    with refused(401):
        engineer.me()
    with refused(409, "last admin"):
        own_site.admin.change_user("admin", role="reader")
    assert own_site.admin.me().role == "admin"


def test_nobody_starts_with_a_password(site):
    assert site.query(select(User.password_hash).where(User.name == "admin")) == [(None,)]
    with site.anonymous() as http:
        for password in ("", "admin"):
            assert (
                http.post("/api/v1/session", json={"name": "admin", "password": password}).status_code == 401
            )


def test_invitation_then_password_then_reset(site):
    name = site.admin.create_user(unique("Invited Ü"), "reader").name
    credentials = {"name": name.upper(), "password": "a long enough phrase"}

    def redeem(http, link):
        return http.post("/api/v1/session/link", json={"token": link.url.split("#")[1]}).status_code

    with site.anonymous() as first, site.anonymous() as second:
        link = site.admin.create_link(name)
        assert (redeem(first, link), redeem(second, link)) == (200, 401)
        change = {"password": credentials["password"]}
        assert first.put("/api/v1/me/password", json=change).status_code == 403  # no page header: forged
        assert first.put("/api/v1/me/password", json=change, headers=page_headers(name)).status_code == 204
        assert (
            first.put("/api/v1/me/password", json=change, headers=page_headers(name)).status_code == 403
        )  # no current one
        assert second.post("/api/v1/session", json=credentials | {"password": "wrong"}).status_code == 401
        assert "httponly" in second.post("/api/v1/session", json=credentials).headers["set-cookie"].lower()

        assert redeem(first, site.admin.create_link(name)) == 200
        assert second.get("/api/v1/me").status_code == 401
        assert second.post("/api/v1/session", json=credentials).status_code == 401

        session = first.cookies["radloop_session"]
        first.delete("/api/v1/session", headers=page_headers(name))
        assert second.get("/api/v1/me", headers={"Cookie": f"radloop_session={session}"}).status_code == 401

        link = site.admin.create_link(name)
        with refused(401):  # a link is no API token
            Client(site.url, link.url.split("#")[1]).me()
        with site.backend.database.write() as db:
            db.execute(
                update(Token).where(Token.kind == "link").values(expires_at=utcnow() - timedelta(seconds=1))
            )
        assert redeem(first, link) == 401


def test_the_audit_log_has_views_reads_exports_and_changes(site):
    project = site.project()
    site.add_images(project, 1)
    reader = site.user("reader", project)
    [task] = drain(reader, project)
    reader.rendered(task.image_id)
    site.labels(project)
    name = reader.me().name
    events = [
        (e.user, e.action, e.subject) for e in site.admin.audit_events(limit=20) if e.project_id == project
    ]
    assert events[::-1] == [
        ("admin", "project.create", None),
        ("admin", "images.import", None),
        ("admin", "member.add", name),
        (name, "read", str(task.image_id)),
        (name, "image.view", str(task.image_id)),
        ("admin", "export", None),
    ]


@pytest.mark.parametrize("table", [AuditEvent, Read])
def test_the_database_refuses_to_change_history(site, table):
    project = site.project()
    site.add_images(project, 1)
    drain(site.admin, project)
    for statement in (update(table).values(project_id=project), delete(table)):
        with pytest.raises(DBAPIError, match="append-only"), site.backend.database.write() as db:
            db.execute(statement)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/projects", {"name": "x"}, 422, "findings"),
        ("POST", "/projects", {"name": "x", "findings": ["A b", "a_B"]}, 422, "same name"),
        ("POST", "/projects", {"name": "x", "findings": ["split"]}, 422, "exports"),
        ("POST", "/projects", {"name": "x", "findings": ["a"], "task": "multiclass"}, 422, "two findings"),
        ("POST", "/projects", {"name": "x\0", "findings": ["a"]}, 422, "control"),
        ("POST", "/projects", {"name": "x", "preset": "nih-14", "settings": {"timetable": "x"}}, 422, "cron"),
        ("POST", "/users", {"name": "ADMIN", "role": "reader"}, 409, "already"),
        ("POST", "/users/nobody/tokens", None, 404, "no user"),
        ("POST", "/users/a%00/tokens", None, 422, "control"),
        ("GET", f"/projects/{10**30}", None, 422, "project_id"),
        ("GET", f"/images/{UUID(int=1)}/file", None, 404, "no image"),
    ],
)
def test_bad_requests_are_told_the_cause(site, method, path, body, status, cause):
    with refused(status, cause):
        site.admin.request(method, path, json=body)


@pytest.mark.parametrize(
    ("preset", "modality", "task", "findings"),
    [
        ("nih-14", "radiograph", "multilabel", 14),
        ("veterinary-cardiomegaly", "radiograph", "multiclass", 2),
        ("tuberculosis-types", "ct", "multiclass", 5),
    ],
)
def test_presets(site, preset, modality, task, findings):
    project = site.admin.create_project(unique(preset), preset=preset)
    assert (project.modality, project.task, len(project.findings)) == (modality, task, findings)
