from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from radloop.backend import Backend
from radloop.errors import NotFound, Unavailable
from radloop.instance.setup import prepare
from radloop.settings import Settings
from tests.support.files import noise_png
from tests.support.programs import free_port
from tests.support.site import Site, refused


def test_the_migrations_build_the_schema_that_the_code_expects(site):
    with site.backend.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), site.backend.database.metadata) == []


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
    from radloop.objects.s3 import S3Store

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
