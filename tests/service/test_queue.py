"""Promises 1, 2, 4 and 9, as the queue and reads keep them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from radloop.rules.queue.leases import return_expired
from radloop.tables.base import utcnow
from radloop.tables.labels import Read
from radloop.tables.queue import Task
from tests.support.files import dicom_file, noise_png
from tests.support.site import ABSENT, drain, refused


def expire(site, task):
    with site.backend.database.write() as db:
        db.execute(
            update(Task)
            .where(Task.id == task.task_id)
            .values(lease_expires_at=utcnow() - timedelta(seconds=1))
        )
    assert return_expired(site.backend.database) == 1


def test_eight_readers_never_share_a_task_or_lose_a_read(site):
    project = site.project(batch_size=10)
    images = site.add_images(project, 160)
    readers = [site.user("reader", project) for _ in range(8)]

    def answer(task):
        return {"Effusion": "present" if task.image_id.int % 2 else "absent"}

    with ThreadPoolExecutor(8) as pool:
        shares = list(pool.map(lambda reader: drain(reader, project, answer), readers))
    assert all(shares)
    assert Counter(task.image_id for share in shares for task in share) == Counter(images)
    assert {key: row["Effusion"] for key, row in site.labels(project).items()} == {
        str(i): str(i.int % 2) for i in images
    }


def test_a_reader_holds_one_task_however_often_they_ask(site):
    project = site.project()
    site.add_images(project, 5)
    reader = site.user("reader", project)
    with ThreadPoolExecutor(6) as pool:
        [held] = {task.task_id for task in pool.map(lambda _: reader.next_task(project), range(6))}
    [ahead] = {reader.next_task(project, prefetch=True).task_id for _ in range(3)}
    assert ahead != held
    assert reader.next_task(project).task_id == held
    reader.submit_read(held, ABSENT)
    assert reader.next_task(project).task_id == ahead


def test_an_expired_lease_returns_the_task_and_the_late_answer_is_kept(site):
    project = site.project()
    [image] = site.add_images(project, 1)
    slow, other = site.user("reader", project), site.user("reader", project)
    task = slow.next_task(project)
    assert return_expired(site.backend.database) == 0
    assert other.next_task(project) is None
    with refused(403, "not given to you"):
        other.submit_read(task.task_id, ABSENT)

    expire(site, task)
    assert other.next_task(project).task_id == task.task_id
    assert slow.next_task(project) is None
    slow.submit_read(task.task_id, {"Effusion": "present", "Mass": "present"})
    other.submit_read(task.task_id, {"Effusion": "present", "Mass": "absent"})
    assert site.admin.status(project).reads == 2
    label = site.labels(project)[str(image)]
    assert (label["Effusion"], label["Mass"]) == ("1", "-1")


def test_a_late_answer_survives_a_cycle_that_replaces_the_queue(site):
    project = site.project()
    site.add_images(project, 5)
    reader = site.user("reader", project)
    task = reader.next_task(project)
    expire(site, task)
    site.cycle(project)
    reader.submit_read(task.task_id, ABSENT)
    assert task.image_id not in [each.image_id for each in drain(site.admin, project)]


def test_a_retry_counts_once_and_a_change_is_a_revision(site):
    project = site.project()
    [image] = site.add_images(project, 1)
    task = site.admin.next_task(project)
    with ThreadPoolExecutor(4) as pool:
        assert {
            read.revision
            for read in pool.map(lambda _: site.admin.submit_read(task.task_id, ABSENT), range(4))
        } == {1}
    assert site.admin.submit_read(task.task_id, {"mass": "uncertain"}).revision == 2
    assert len(site.query(select(Read.id).where(Read.image_id == image))) == 2
    assert site.admin.status(project).reads == 1
    label = site.labels(project)[str(image)]
    assert (label["Effusion"], label["Mass"]) == ("", "-1")


@pytest.mark.parametrize(
    ("task", "findings", "cause"),
    [
        ("multilabel", {}, "at least 1"),
        ("multilabel", {"Efusion": "present"}, "Unknown finding 'Efusion'"),
        ("multilabel", {"Mass": "maybe"}, "'present', 'absent' or 'uncertain'"),
        ("multiclass", {"Mass": "present", "Effusion": "present"}, "Only one"),
        ("multiclass", ABSENT, "Every class is absent"),
    ],
)
def test_a_bad_read_is_refused_and_the_task_stays(site, task, findings, cause):
    project = site.project(task=task)
    site.add_images(project, 1)
    given = site.admin.next_task(project)
    with refused(422, cause):
        site.admin.submit_read(given.task_id, findings)
    assert site.admin.next_task(project).task_id == given.task_id
    assert site.labels(project) == {}


def test_naming_the_class_is_enough(site):
    project = site.project(task="multiclass")
    site.add_images(project, 1)
    read = site.admin.submit_read(site.admin.next_task(project).task_id, {"Mass": "present"})
    assert read.findings == {"Effusion": "absent", "Mass": "present"}


def test_a_reader_learns_nothing_but_the_pixels(site):
    project = site.project()
    files = [(f"effusion/GIVEAWAY-{n}.png", noise_png()) for n in range(12)]
    images = [result.image_id for result in site.admin.upload_images(project, files)]
    drain(site.admin, project, limit=8)
    site.cycle(project)
    reader = site.user("reader", project)
    task = reader.request("POST", f"/projects/{project}/queue/next").json()
    assert task.keys() == {"task_id", "image_id", "synthetic", "lease_expires_at"}
    for path in (
        f"/images/{task['image_id']}/rendered",
        f"/images/{task['image_id']}/file",
        f"/projects/{project}",
    ):
        reply = reader.request("GET", path)
        assert b"giveaway" not in (reply.content + str(reply.headers).encode()).lower()
    for other in set(map(str, images)) - {task["image_id"]}:
        with refused(403):
            reader.rendered(other)


def test_skipping_takes_the_image_out(site):
    project = site.project()
    site.add_images(project, 3)
    reader = site.user("reader", project)
    skipped = {}
    for reason in ("wrong_body_part", "visible_identifier"):
        skipped[reason] = reader.next_task(project)
        reader.skip(skipped[reason].task_id, reason)
    assert len(drain(reader, project)) == 1
    assert site.admin.status(project).images_by_status == {"ready": 1, "excluded": 1, "held": 1}
    with refused(403):
        reader.rendered(skipped["visible_identifier"].image_id)


def test_only_eligible_images_are_queued(site):
    project = site.project()
    files = [("image", dicom_file(ViewPosition=view)) for view in ("PA", "LL", "")]
    frontal, _, unstated = [result.image_id for result in site.admin.upload_images(project, files)]
    site.cycle(project)
    site.admin.change_settings(project, views=["pa", "ap"])
    assert {task.image_id for task in drain(site.admin, project)} == {frontal, unstated}
    assert site.admin.status(project).images_ineligible == 1


def test_synthetic_images_are_marked_bounded_and_never_evaluated(site):
    project = site.project(batch_size=10)
    site.add_images(project, 40)
    site.admin.upload_images(project, [(f"{n}.dcm", dicom_file(SyntheticData="YES")) for n in range(20)])
    tasks = drain(site.admin, project)
    assert [sum(task.synthetic for task in tasks[start : start + 10]) for start in (0, 10, 20)] == [2, 2, 2]
    assert Counter(row["split"] for row in site.labels(project).values() if row["synthetic"] == "1") == {
        "train": 20
    }
