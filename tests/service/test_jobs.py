"""The jobs table is the truth, and the scheduler acts on it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from radloop.backend import Backend
from radloop.rules.cycles.triggers import due, start_due_cycles
from radloop.rules.jobs.attempt import Attempt, Superseded
from radloop.rules.jobs.lifecycle import MOST_DEATHS, recover
from radloop.rules.jobs.waiting import clear_abandoned
from radloop.tables.base import utcnow
from radloop.tables.jobs import Job
from radloop.tables.projects import Project
from tests.support.site import drain, refused


def claim(site, job_id):
    with site.backend.database.read() as db:
        job = db.get_one(Job, job_id)
    return Attempt.claim(site.backend, job)


def fall_silent(site, job_id):
    with site.backend.database.write() as db:
        db.execute(update(Job).where(Job.id == job_id).values(heartbeat_at=utcnow() - timedelta(hours=1)))
    recover(site.backend)


def trigger(site, project, **later):
    with site.backend.database.read() as db:
        return due(db, db.get_one(Project, project), utcnow() + timedelta(**later))


def test_one_claim_wins_and_a_project_runs_one_cycle_at_a_time(site):
    project = site.project()
    first = site.admin.start_cycle(project)
    assert site.admin.start_cycle(project).id == first.id
    with ThreadPoolExecutor(4) as pool:
        assert sum(bool(attempt) for attempt in pool.map(lambda _: claim(site, first.id), range(4))) == 1
    second = site.admin.start_cycle(project)
    assert claim(site, second.id) is None
    site.admin.cancel_cycle(first.id)
    assert claim(site, second.id)


def test_a_superseded_attempt_cannot_publish(site):
    from radloop_worker.jobs.rank.cycle import run_rank

    project = site.project()
    site.add_images(project, 3)
    cycle = site.admin.start_cycle(project)
    stale = claim(site, cycle.id)
    recover(site.backend)
    assert site.admin.cycle(cycle.id).state == "running"
    fall_silent(site, cycle.id)
    fresh = claim(site, cycle.id)
    with pytest.raises(Superseded), stale.write():
        pass
    stale.fail("too late")
    run_rank(fresh)
    assert site.admin.cycle(cycle.id).state == "succeeded"
    with refused(409, "already ended"):
        site.admin.cancel_cycle(cycle.id)


def test_a_cycle_cancelled_while_it_fits_publishes_nothing(site, monkeypatch):
    from radloop_worker.jobs.rank import cycle as rank

    project = site.project()
    site.add_images(project, 20)
    drain(site.admin, project, limit=15)
    cycle, ranking = site.admin.start_cycle(project), rank.select

    def cancel_first(*arguments):
        site.admin.cancel_cycle(cycle.id)
        return ranking(*arguments)

    monkeypatch.setattr(rank, "select", cancel_first)
    site.run(cycle.id)
    assert (site.admin.cycle(cycle.id).state, site.admin.models(project)) == ("cancelled", [])


def test_a_job_that_keeps_killing_its_worker_fails(site):
    cycle = site.admin.start_cycle(site.project())
    for _ in range(MOST_DEATHS):
        assert claim(site, cycle.id)
        fall_silent(site, cycle.id)
    assert "worker died 3 times" in site.admin.cycle(cycle.id).error


def test_a_lost_message_is_sent_again(site, monkeypatch):
    sent = []
    monkeypatch.setattr(site.backend.broker, "send", lambda job_id, queue: sent.append(job_id))
    cycle = site.admin.start_cycle(site.project())
    with site.backend.database.write() as db:
        db.execute(update(Job).where(Job.id == cycle.id).values(sent_at=utcnow() - timedelta(minutes=1)))
    recover(site.backend)
    recover(site.backend)
    assert sent.count(cycle.id) == 2


def test_what_makes_a_cycle_due(site):
    project = site.project(automatic_cycles=True, batch_size=8, timetable=None)
    assert trigger(site, project, days=9) is None
    site.add_images(project, 40)
    assert trigger(site, project, seconds=3) == "new_data"
    site.cycle(project)
    assert trigger(site, project, days=9) is None

    drain(site.admin, project, limit=2)
    assert (trigger(site, project, seconds=10), trigger(site, project, minutes=3)) == (None, "reads")
    drain(site.admin, project, limit=4)
    assert trigger(site, project) == "low_queue"
    drain(site.admin, project, limit=3)
    assert trigger(site, project) == "reads"

    site.admin.change_settings(project, timetable="0 * * * *")
    site.cycle(project)
    assert trigger(site, project, minutes=61) == "timetable"
    site.admin.change_settings(project, automatic_cycles=False)
    assert trigger(site, project, days=9) is None


def test_failed_cycles_are_retried_ever_later(site):
    project = site.project(automatic_cycles=True)
    site.add_images(project, 1)
    for wait in (15, 30, 60):
        claim(site, site.admin.start_cycle(project).id).fail("no weights")
        assert (trigger(site, project, seconds=wait - 5), trigger(site, project, seconds=wait)) == (
            None,
            "new_data",
        )
    site.admin.change_settings(project, automatic_cycles=False)


def test_many_schedulers_start_one_cycle(site):
    project = site.project(automatic_cycles=True, batch_size=2)
    site.add_images(project, 4)
    drain(site.admin, project)
    schedulers = [Backend(site.backend.settings) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start_due_cycles, schedulers))
    assert [cycle.trigger for cycle in site.admin.cycles(project)] == ["reads"]
    site.admin.change_settings(project, automatic_cycles=False)


def test_what_a_dead_api_left_of_a_prediction_is_swept(site, monkeypatch):
    site.backend.objects.put("temporary/left", b"previews")
    clear_abandoned(site.backend)
    assert site.objects("temporary") == {"temporary/left"}
    monkeypatch.setattr("radloop.rules.jobs.waiting.utcnow", lambda: utcnow() + timedelta(hours=1))
    clear_abandoned(site.backend)
    assert site.objects("temporary") == set()
