import re
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event

from radloop.backend import Backend
from radloop.errors import NotFound, Unavailable
from radloop.platform.settings import Settings
from radloop.rules.instance.setup import prepare
from radloop.tables.base import Base
from tests.support.files import noise_png
from tests.support.programs import free_port
from tests.support.site import Site, drain, refused


def test_the_migrations_build_the_schema_that_the_code_expects(site):
    with site.backend.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_object_store(site):
    objects = site.backend.objects
    objects.put("trial/a/one", b"first")
    objects.put("trial/a/one", b"second")
    objects.put("trials/two", b"")
    assert objects.get("trial/a/one") == b"second"
    assert [key for key, _ in objects.list("trial")] == ["trial/a/one"]
    objects.delete("trial/a/one")
    objects.delete("trial/a/one")
    with pytest.raises(NotFound):
        objects.get("trial/a/one")


def test_another_secret_key_is_refused(new_settings):
    settings = new_settings() | {"secret_key": "a" * 32}
    prepare(Backend(Settings(**settings)))
    prepare(Backend(Settings(**settings)))
    with pytest.raises(Unavailable, match="not the one"):
        prepare(Backend(Settings(**settings | {"secret_key": "b" * 32})))


def test_with_the_store_away_an_upload_fails_whole_and_health_says_so(tmp_path):
    from radloop.platform.objects.s3 import S3Store

    with closing(Site(data_dir=tmp_path)) as site, site.anonymous() as http:
        project = site.project()
        site.backend.objects = S3Store(f"http://127.0.0.1:{free_port()}", site.backend.settings)
        with refused(503, "object store"):
            site.admin.upload_images(project, [("a.png", noise_png())])
        assert site.admin.status(project).images == 0
        assert http.get("/health").status_code == 503


def test_upload_limit(tmp_path):
    with closing(Site(data_dir=tmp_path, max_upload_bytes=10_000)) as site:
        project = site.project()
        with refused(413, "limit"):
            site.admin.upload_images(project, [("a.png", bytes(20_000))])
        assert site.add_images(project, 1)


def test_on_sqlite_no_request_of_a_reader_goes_through_the_whole_project(embedded_site):
    site, project, statements = embedded_site, embedded_site.project(), []
    site.add_images(project, 4)
    reader, engine = site.user("reader", project), site.backend.database.engine
    task = reader.next_task(
        project
    )  # filling the queue stops early along an index, which a plan does not show

    def note(_connection, _cursor, statement, parameters, _context, many):
        statements.extend([] if many or "images" not in statement else [(statement, parameters)])

    event.listen(engine, "before_cursor_execute", note)
    reader.request("GET", f"/tasks/{task.task_id}")
    reader.rendered(task.image_id)
    drain(reader, project, limit=2)
    event.remove(engine, "before_cursor_execute", note)
    with engine.connect() as connection:
        steps = [
            row[3]
            for sql, given in statements
            for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", given)
        ]
    assert len(steps) > 10
    assert [step for step in steps if re.match(r"SCAN images|SEARCH images.*\(project_id=\?\)", step)] == []
