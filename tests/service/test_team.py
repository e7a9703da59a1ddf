"""Second reads, adjudication, flags and changing findings. Promise 4."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from radloop.rules.team import kappa
from tests.service.test_access import FOR_READERS, routes
from tests.service.test_cycles import add_films, film, label
from tests.service.test_queue import expire
from tests.support.files import dicom_file, noise_png
from tests.support.site import ABSENT, drain, refused

TWICE = {"reads_per_image": 2, "evaluation_reads_per_image": 2}
MASS = ABSENT | {"Mass": "present"}


def why_empty(reader, project):
    assert reader.next_task(project) is None
    return reader.request("GET", f"/projects/{project}/queue").json()["when_empty"]


def test_second_reads_keep_the_ranking_across_cycles(site):
    project = site.project(batch_size=5, **TWICE)
    site.add_images(project, 30)
    first, second = site.user("reader", project), site.user("reader", project)
    order = [task.image_id for task in drain(first, project, limit=12)]
    site.cycle(project)
    assert [task.image_id for task in drain(second, project, limit=12)] == order
    assert second.next_task(project).image_id not in order


def test_concurrent_readers_give_each_image_exactly_its_reads(site):
    project = site.project(batch_size=7, reads_per_image=2, evaluation_reads_per_image=3)
    site.add_images(project, 40)
    readers = [site.user("reader", project) for _ in range(5)]
    with ThreadPoolExecutor(5) as pool:
        shares = [
            [str(task.image_id) for task in tasks] for tasks in pool.map(lambda r: drain(r, project), readers)
        ]
    for reader, share in zip(readers, shares, strict=True):  # what was made after one of them had stopped
        share += [str(task.image_id) for task in drain(reader, project)]
    assert all(len(share) == len(set(share)) for share in shares)
    labels = site.labels(project)
    assert len(labels) == 40
    for image, row in labels.items():
        assert sum(image in share for share in shares) == (2 if row["split"] == "train" else 3)


def test_the_count_can_change_at_any_time(site):
    project = site.project()
    first, second = site.user("reader", project), site.user("reader", project)
    assert why_empty(first, project) == "no_images"
    site.add_images(project, 4)
    drain(first, project)
    assert why_empty(second, project) == "all_done"
    site.admin.change_settings(project, **TWICE)
    assert why_empty(first, project) == "for_other_readers"
    drain(second, project, limit=1)
    held = second.next_task(project)
    site.admin.change_settings(project, reads_per_image=1, evaluation_reads_per_image=1)
    assert why_empty(first, project) == "held_by_others"
    assert [task.task_id for task in drain(second, project)] == [held.task_id]
    site.admin.start_cycle(project)
    assert why_empty(first, project) == "cycle_running"


def test_one_reader_never_counts_as_two(site):
    project = site.project(**TWICE)
    site.add_images(project, 1)
    slow, other = site.user("reader", project), site.user("reader", project)
    late = slow.next_task(project)
    assert slow.next_task(project, prefetch=True) is None
    expire(site, late)
    other.next_task(project)
    slow.next_task(project)
    slow.submit_read(late.task_id, ABSENT)
    assert slow.next_task(project) is None
    assert len(drain(other, project)) == 1
    assert (site.admin.status(project).reads, site.admin.status(project).tasks_open) == (2, 0)


def test_a_disagreement_is_adjudicated_and_the_reads_stay(site):
    project = site.project(**TWICE)
    site.add_images(project, 2)
    first, second, lead = (site.user("reader", project) for _ in range(3))
    tasks = drain(first, project, lambda task: MASS)
    disputed = tasks[0].image_id
    with refused(403, "leads"):
        lead.disputes(project)
    site.admin.add_member(project, lead.me().name, lead=True)
    with refused(403, "more than one reader"):
        lead.open_case(disputed)
    drain(second, project, lambda task: ABSENT if task.image_id == disputed else MASS)
    assert lead.disputes(project).image_ids == [disputed]
    assert site.labels(project)[str(disputed)]["Mass"] == "-1"

    assert [read.findings["Mass"] for read in lead.open_case(disputed).reads] == ["present", "absent"]
    site.admin.change_settings(project, reads_per_image=3, evaluation_reads_per_image=3)
    assert [task.image_id for task in drain(lead, project, lambda task: MASS)] == [
        tasks[1].image_id
    ]  # no longer blind
    box = {"finding": "Mass", "x": 1, "y": 2, "width": 3, "height": 4}
    assert [lead.adjudicate(disputed, MASS, boxes=[box]).revision for _ in range(2)] == [1, 1]
    first.submit_read(tasks[0].task_id, ABSENT)
    assert site.labels(project)[str(disputed)]["Mass"] == "1"
    assert (lead.disputes(project).total, site.admin.next_task(project)) == (0, None)
    reads = [json.loads(line) for line in site.exported(project, "reads-jsonl").splitlines()]
    assert [r["source"] for r in reads if r["image_id"] == str(disputed)] == [
        "reader",
        "reader",
        "adjudication",
        "reader",
    ]
    assert [each["bbox"] for each in json.loads(site.exported(project, "coco"))["annotations"]] == [
        [1, 2, 3, 4]
    ]


def test_no_route_that_a_reader_can_call_gives_anything_away(site):
    project = site.project(["Mass"], **TWICE)
    site.admin.upload_images(
        project, [(f"GIVEAWAY/{n}.dcm", dicom_file(ImageComments="GIVEAWAY")) for n in range(20)]
    )
    first, blind = site.user("reader", project), site.user("reader", project)
    box = {"finding": "Mass", "x": 7.77, "y": 1, "width": 2, "height": 2}
    for task in drain(first, project, lambda task: {"Mass": "present"}):
        first.submit_read(task.task_id, {"Mass": "uncertain"}, comment="GIVEAWAY", boxes=[box])
        first.flag(task.task_id, "GIVEAWAY")
    site.cycle(project)
    task = blind.next_task(project)
    [instance] = blind.request("GET", f"/projects/{project}/dicomweb/instances").json()
    ids = {"project_id": project, "task_id": task.task_id, "image_id": task.image_id, "frames": 1}
    ids |= {
        name: instance[tag]["Value"][0]
        for name, tag in [("study_uid", "0020000D"), ("series_uid", "0020000E"), ("sop_uid", "00080018")]
    }
    reachable = FOR_READERS | {
        route for route in routes(site) if route.startswith("GET") and "/dicomweb/" in route
    }
    replies = [
        blind.http.request(method, site.url + path.format(**ids))
        for method, path in map(str.split, reachable)
        if method == "GET" or path.endswith("/next")
    ]
    replies += [blind.http.put(f"/tasks/{task.task_id}/read", json={"findings": {"Mass": "absent"}})]
    assert all(reply.is_success for reply in replies)
    said = b"\n".join(reply.content + str(reply.headers).encode() for reply in replies).decode(
        errors="replace"
    )
    secrets = [
        "giveaway",
        r"[^\d.]7\.77\b",
        first.me().name,
        "uncertain",
        "probabilit",
        "epistemic",
        "validation",
        '"split"',
        '"reason"',
    ]
    assert [secret for secret in secrets if re.search(secret, said, re.IGNORECASE)] == []


def test_flags_reach_leads_who_may_reidentify_if_allowed(site):
    project = site.project()
    [image] = [
        r.image_id for r in site.admin.upload_images(project, [("a.dcm", dicom_file(PatientID="P-7"))])
    ]
    reader, lead = site.user("reader", project), site.user("reader", project)
    site.admin.add_member(project, lead.me().name, lead=True)
    task = reader.next_task(project)
    for _ in range(2):
        reader.flag(task.task_id, "Free air")
    assert [flag.comment for flag in lead.flags(project)] == [None]
    lead.open_case(image)
    [flag] = lead.flags(project)
    assert (flag.comment, flag.resolved_at, bool(lead.rendered(image))) == ("Free air", None, True)
    with refused(403, "can_reidentify"):
        lead.request("GET", f"/images/{image}/source")
    site.admin.change_user(lead.me().name, can_reidentify=True)
    assert lead.request("GET", f"/images/{image}/source").json()[0]["patient_id"] == "P-7"
    lead.request("PATCH", f"/projects/{project}/flags/{flag.id}", json={"resolved": True})
    assert site.admin.flags(project)[0].resolved_at


def test_boxes_must_fit_their_image_and_their_finding(site):
    project = site.project()
    site.add_images(project, 1)
    task, box = site.admin.next_task(project), {"finding": "Mass", "x": 1, "y": 1, "width": 4, "height": 4}
    with refused(422, "not marked present"):
        site.admin.submit_read(task.task_id, ABSENT, boxes=[box])
    with refused(422, "outside the image"):
        site.admin.submit_read(task.task_id, MASS, boxes=[box | {"width": 400}])
    revisions = [site.admin.submit_read(task.task_id, MASS, boxes=[box], seconds=n).revision for n in (1, 2)]
    assert revisions == [1, 1]


def test_agreement_and_throughput(site):
    project = site.project(**TWICE)
    images = site.add_images(project, 20)
    answers = np.random.default_rng(0).choice(["present", "absent", "uncertain"], (2, 20), p=[0.3, 0.6, 0.1])
    for seconds, given in zip((10, 4000), answers, strict=True):
        reader = site.user("reader", project)
        while task := reader.next_task(project):
            reader.submit_read(
                task.task_id, ABSENT | {"Mass": given[images.index(task.image_id)]}, seconds=seconds
            )
    report = site.admin.team(project)
    effusion, mass = report.agreement
    assert (effusion.agreed, effusion.kappa) == (1, None)
    assert (mass.method, mass.images, mass.kappa) == ("cohen", 20, pytest.approx(cohen_kappa_score(*answers)))
    assert [(each.reads, each.median_seconds, each.reads_per_hour) for each in report.readers] == [
        (20, 10, 360),
        (20, 300, 12),
    ]


def test_fleiss_kappa_against_its_matrix_form():
    answers = np.random.default_rng(1).integers(3, size=(30, 4))
    answers[:15] = answers[:15, :1]
    counts = np.stack([(answers == category).sum(1) for category in range(3)], 1)
    observed, chance = (((counts**2).sum(1) - 4) / 12).mean(), ((counts.sum(0) / 120) ** 2).sum()
    assert kappa.fleiss([dict(enumerate(row)) for row in answers]) == pytest.approx(
        (observed - chance) / (1 - chance)
    )


def test_findings_are_added_renamed_and_retired_in_mid_project(site):
    project = site.project()
    add_films(site, project, 20)
    label(site, project, range(15))
    site.cycle(project)
    effusion, mass = site.admin.findings(project)
    site.admin.add_finding(project, "Nodule")
    site.admin.change_finding(project, mass.id, name="Tumour")
    site.admin.change_finding(project, effusion.id, retired=True)
    rows = site.labels(project).values()
    assert {(tuple(row), row["Nodule"]) for row in rows} == {
        (("split", "synthetic", "Tumour", "Nodule", "patient", "study", "view"), "")
    }
    assert sum(row["Tumour"] == "1" for row in rows) == 7
    assert site.predict(project, [("a.png", film(True))])[0].probabilities.keys() == {"Tumour"}
    assert site.cycle(project).serving_version == 2
    assert site.predict(project, [("a.png", noise_png())])[0].probabilities.keys() == {"Tumour", "Nodule"}
    with refused(422, "Unknown finding"):
        site.admin.submit_read(site.admin.next_task(project).task_id, {"Mass": "absent"})
    with refused(409, "bring it back"):
        site.admin.add_finding(project, "effusion")

    scored = site.admin.images(project, order_by="Tumour").images
    likelihoods = [image.probabilities["Tumour"] for image in scored if image.split != "test"]
    assert likelihoods == sorted(likelihoods, reverse=True)
    assert not any(image.probabilities for image in scored if image.split == "test")
