import csv
import io
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from radloop.platform.logs import Formatter
from radloop.tables.audit_seals import check_chain

TAMPERING = {
    "changed": ("UPDATE audit_events SET subject = 'other' WHERE id = 3", "Event 3 was changed"),
    "removed": ("DELETE FROM audit_events WHERE id = 3", "Event 4 was changed or added, or one before it"),
    "cut off": ("DELETE FROM audit_events WHERE id > 3", "does not end"),
    "unsealed": ("UPDATE audit_events SET seal = NULL, action = 'read' WHERE id >= 3", "does not end"),
    "added": (
        "INSERT INTO audit_events (id, at, action, detail) VALUES (999999, '2027-01-01 00:00:00', 'read', '{}')",
        "does not end",
    ),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_shows(site, kind):
    """By someone who may drop the database's guards. The transaction is rolled back."""
    site.user(), site.user()
    statement, problem = TAMPERING[kind]
    with site.backend.database.read() as db:
        assert check_chain(db, site.backend.keys).problem is None
        embedded = db.get_bind().dialect.name == "sqlite"
        for guard in ("no_update", "no_delete") if embedded else ("append_only ON audit_events",):
            db.execute(text(f"DROP TRIGGER audit_events_{guard}"))
        db.execute(text(statement))
        assert problem in check_chain(db, site.backend.keys).problem


def test_events_written_at_once_form_one_chain_that_exports_whole(site):
    before = site.admin.check_audit_log()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: site.admin.create_user(f"=sum({n}) {before.events}", "reader"), range(24)))
    after = site.admin.check_audit_log()
    assert (after.problem, after.events) == (None, before.events + 24)
    lines = [json.loads(line) for line in site.admin.request("GET", "/audit/export").text.splitlines()]
    assert (len(lines), lines[-2]["seal"], lines[-1]["action"]) == (
        after.events + 1,
        after.last_seal,
        "audit.export",
    )
    table = site.admin.request(
        "GET", "/audit/export", params={"format": "csv", "after": lines[-3]["id"]}
    ).text
    assert next(csv.DictReader(io.StringIO(table)))["subject"].startswith("'=sum(")
    with site.backend.database.snapshot() as db:
        assert check_chain(db, site.backend.keys, before.last_seal).problem is None
        assert "does not hold" in check_chain(db, site.backend.keys, "00" * 16).problem


def test_the_apis_log_leaves_out_what_errors_and_libraries_quote():
    name = "-".join(["SECRET", "name"])
    with pytest.raises(ValueError) as caught:
        int(name)
    ours = logging.makeLogRecord(
        {"name": "uvicorn.error", "msg": "Failed", "exc_info": (ValueError, caught.value, None)}
    )
    theirs = logging.makeLogRecord({"name": "PIL", "msg": name})
    api, worker = (Formatter("api", as_json=True, sees_identifiers=sees) for sees in (True, False))
    assert name not in api.format(ours) + api.format(theirs)
    assert json.loads(api.format(ours))["error"].endswith("ValueError") and name in worker.format(ours)
