"""Promises 9 and 11 for imports: a preview changes nothing, and an undo takes back all that an import did."""

import gzip
import io
import json
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from nibabel import Nifti1Image
from sqlalchemy import func, select

from radloop.errors import Unavailable
from radloop.rules.images.storage import prepared_key
from radloop.tables.fields import ImageField
from radloop.tables.images import SourceLink
from radloop.tables.labels import Read
from radloop.workflows.upkeep.verify import _label_problems
from tests.support.ct import hounsfield, nifti, voxels_of
from tests.support.files import dicom_file, noise_png, picture_file, pixels_of
from tests.support.site import drain, refused

FORMATS = ("csv", "jsonl", "reads-csv", "reads-jsonl", "coco")


def exports(site, project):
    folder = zipfile.ZipFile(io.BytesIO(site.exported(project, "folder")))
    files = {name: folder.read(name) for name in folder.namelist() if name != "manifest.json"}
    return files | {format: site.exported(project, format) for format in FORMATS}


def listing(site, project):
    return {image.id: image for image in site.admin.images(project).images}


def add_boxes(site, project, *rows):
    return site.admin.upload_boxes(project, ("boxes.csv", "\n".join(["file,class,x,y,w,h", *rows]).encode()))


def mask(columns, colour=(255,), background=0):
    painted = np.full((16, 16, len(colour)), background, np.uint8)
    painted[4:12, columns] = colour
    return picture_file(painted.squeeze())


def test_a_dry_run_says_what_the_import_then_does(site):
    project = site.project()
    images = site.add_images(project, 3, patients=False)
    site.add_table(project, "file,Mass", "0.png,1", "1.png,1")
    before = exports(site, project), listing(site, project)
    table = [
        "Scan,MRN,Mass,Ward",
        "0.png,7,0,x",
        "1.png,7,1,y",
        "2.png,8,1,y",
        *(f"no{n}.png,9,1,z" for n in range(150)),
    ]
    preview = site.add_table(project, *table, dry_run=True)
    assert (exports(site, project), listing(site, project), len(site.admin.imports(project))) == (*before, 1)
    assert [(each.heading, each.finding or each.role) for each in preview.columns] == [
        ("Scan", "file"),
        ("MRN", "patient"),
        ("Mass", "Mass"),
        ("Ward", "ignore"),
    ]
    assert (preview.import_id, preview.matched, preview.changed, preview.overwritten) == (None, 3, 2, 1)
    assert [(c.image_id, c.finding, c.before, c.after) for c in preview.changes] == [
        (images[0], "Mass", "present", "absent")
    ]
    assert (
        preview.problem_counts["unknown_image"],
        [p.kind for p in preview.problems].count("unknown_image"),
    ) == (150, 100)
    download = site.admin.table_problems(project, ("t.csv", "\n".join(table).encode()))
    assert download.count(b"No image has this name") == 150
    done = site.add_table(project, *table, confirm=preview.confirm)
    assert done.model_copy(update={"import_id": None}) == preview


def test_a_table_for_most_of_a_project_is_planned_the_same_by_a_scan(site, monkeypatch):
    project = site.project()
    site.add_images(project, 4)
    site.add_table(project, "file,Mass", "0.png,1", "1.png,0", "3.png,1")
    table = ["file,Mass", "0.png,0", "1.png,0", "2.png,1"]
    by_look_up = site.add_table(project, *table, dry_run=True)
    monkeypatch.setattr("radloop.rules.images.bulk._FEW", 1)
    assert site.add_table(project, *table, dry_run=True) == by_look_up
    assert (by_look_up.imported, by_look_up.changed, by_look_up.overwritten) == (3, 2, 1)


def test_a_stale_preview_is_refused(site):
    project = site.project()
    site.add_images(project, 1)
    preview = site.add_table(project, "file,Mass", "0.png,1", dry_run=True)
    site.add_table(project, "file,Mass", "0.png,0")
    with refused(409, "Preview it again"):
        site.add_table(project, "file,Mass", "0.png,1", confirm=preview.confirm)
    assert [each.state for each in site.admin.imports(project)] == ["applied"]


def test_an_undone_import_leaves_the_exports_byte_for_byte(site):
    project = site.project()
    images = site.add_images(project, 12, patients=False)
    site.fix_splits(train=images[:2], test=images[2:4])
    site.add_table(project, "file,Mass,site", *(f"{n}.png,{n % 2},north" for n in range(6)), keep=["site"])
    add_boxes(site, project, "0.png,Mass,1,1,4,4", "9.png,Mass,1,1,4,4")
    site.admin.upload_masks(project, [("0.png", mask(slice(2, 6)))])
    before = exports(site, project), listing(site, project), site.admin.status(project).patients
    links = site.query(select(func.count()).select_from(SourceLink))

    header = "file,patient,study,findings,split,cohort,view,hint,site,age"
    rows = [
        f"{n}.png,p{n % 2 if n < 4 else n // 2},1,Effusion,test,{'south' * (n > 9)},AP,1,west,{n}"
        for n in range(12)
    ]
    table = site.add_table(project, header, *rows, keep=["site", "age"])
    boxes = add_boxes(site, project, "0.png,Mass,2,2,8,8", "1.png,Effusion,1,1,4,4")
    masks = site.admin.import_masks(project, [(f"{n}.png", mask(slice(8, 12))) for n in range(2)])
    assert (set(images[2:4]) <= set(table.retired), boxes.overwritten, masks.overwritten) == (True, 1, 1)
    assert exports(site, project) != before[0]
    site.add_images(site.project(), 1, patients=False)  # takes the next patient number

    for result in (table, boxes, masks):
        assert site.admin.undo_import(project, result.import_id).splits_kept == 0
    assert (exports(site, project), listing(site, project), site.admin.status(project).patients) == before
    assert site.query(select(func.count() - 1).select_from(SourceLink)) == links
    assert site.query(select(func.count()).where(Read.import_id == table.import_id)) == [(12,)]
    with refused(409, "already undone"):
        site.admin.undo_import(project, table.import_id)
    with refused(404):
        site.admin.undo_import(site.project(), boxes.import_id)
    assert [each.state for each in site.admin.imports(project)] == ["undone"] * 3 + ["applied"] * 3
    assert site.add_table(project, header, *rows, keep=["site", "age"]).changed == 12


@pytest.mark.parametrize("seed", range(6))
def test_undoing_in_any_order_is_as_if_never_imported(site, seed):
    rng = random.Random(seed)

    def table():
        choices = (["", "", "a", "b", "c"], ["", "R1", "R2"], ["", "0", "1"], ["", "0", "1"])
        choices += (["", "AP", "PA"], ["", "x", "y"], [""] * 9 + ["far"])
        rows = [",".join([f"{n}.png", *map(rng.choice, choices)]) for n in rng.sample(range(6), 4)]
        return ["file,patient,reader,Mass,Effusion,view,site,cohort", *rows]

    def outcome(tables, undone=()):
        project = site.project()
        image_ids = site.add_images(project, 6, patients=False)
        ids = [site.add_table(project, *each, keep=["site"]).import_id for each in tables]
        for at in undone:
            site.admin.undo_import(project, ids[at])
        images = [listing(site, project)[each] for each in image_ids]
        patients = [image.patient_id for image in images]
        return site.admin.status(project).images_without_patient, [
            (
                each.findings,
                each.view,
                each.fields,
                each.cohort,
                each.split == "external",
                patients.index(each.patient_id),
            )
            for each in images
        ]

    tables = [table() for _ in range(4)]
    undone = rng.sample(range(4), rng.choice([1, 2, 3]))
    assert outcome(tables, undone) == outcome([each for at, each in enumerate(tables) if at not in undone])
    with site.backend.database.read() as db:
        assert list(_label_problems(db)) == []


def test_what_readers_and_uploads_have_added_since_outlasts_an_undo(site):
    project = site.project()
    images = site.add_images(project, 3, patients=False)
    table = site.add_table(project, "file,patient,Mass,split", *(f"{n}.png,7,1,train" for n in range(3)))
    again = site.add_table(project, "file,patient,Mass,split", *(f"{n}.png,7,1,train" for n in range(3)))
    [task] = drain(site.user("reader", project), project, lambda _: {"Effusion": "present"}, limit=1)
    later = [
        site.admin.upload_images(project, [("x", dicom_file(PatientID="7"))])[0].image_id for _ in range(2)
    ]
    assert site.admin.undo_import(project, again.import_id).images == 0
    site.admin.undo_import(project, table.import_id)
    found = listing(site, project)
    assert {each: found[each].findings for each in images if found[each].findings} == {
        task.image_id: {"Effusion": "present"}
    }
    assert found[task.image_id].split == "train"
    assert len({found[each].patient_id for each in images + later}) == 4
    assert found[later[0]].patient_id == found[later[1]].patient_id


def test_images_that_a_model_has_learnt_from_never_go_back_to_evaluation(site):
    project = site.project()
    images = site.add_images(project, 30)
    table = site.add_table(
        project, "file,Mass,Effusion", *(f"{n}.png,{n % 2},0" for n in range(30)), split="train"
    )
    assert site.cycle(project).model_version == 1
    assert site.admin.undo_import(project, table.import_id, dry_run=True) == site.admin.undo_import(
        project, table.import_id
    )
    assert {listing(site, project)[each].split for each in images} == {"train"}
    assert site.add_table(project, "file,split", "0.png,test").problem_counts == {"split_conflict": 1}


def test_an_interrupted_import_can_be_undone(site, monkeypatch):
    project = site.project()
    site.add_images(project, 4, patients=False)
    before = listing(site, project)
    with monkeypatch.context() as patch, refused(503):
        patch.setattr(
            "radloop.workflows.importing.apply.add_table_reads", Mock(side_effect=Unavailable("Away."))
        )
        site.add_table(project, "file,patient,Mass", *(f"{n}.png,7,1" for n in range(4)))
    [record] = site.admin.imports(project)
    assert (record.interrupted, site.admin.status(project).patients) == (True, 1)
    site.admin.undo_import(project, record.id)
    assert listing(site, project) == before


def test_two_imports_at_once_take_turns(site):
    project = site.project()
    site.add_images(project, 20)
    before = listing(site, project)

    def send(view):
        return site.add_table(project, "file,view,Mass", *(f"{n}.png,{view},1" for n in range(20))).import_id

    with ThreadPoolExecutor(2) as pool:
        ids = list(pool.map(send, ["AP", "PA"]))
    for import_id in sorted(ids):
        site.admin.undo_import(project, import_id)
    assert listing(site, project) == before


def test_a_tables_name_is_kept_sealed(site):
    project = site.project()
    site.add_images(project, 1)
    site.admin.upload_labels(project, ("ZQXPLANT.csv", b"file,Mass,name\n0.png,1,ZQXPLANT\nZQXPLANT.png,1,"))
    assert b"ZQXPLANT" not in site.everything_stored()
    names = [each.imports(project)[0].name for each in (site.admin, site.user("engineer", project))]
    assert names == ["ZQXPLANT.csv", None]


def test_an_old_table_means_the_same_after_findings_are_added_or_renamed(site):
    project = site.project()
    images = site.add_images(project, 3)
    table = ["file,findings", "0.png,Effusion", "1.png,Mass", "2.png,No Finding"]
    site.add_table(project, *table)
    reader = site.user("reader", project)
    assert reader.next_task(project) is None
    site.admin.change_finding(project, site.admin.findings(project)[0].id, name="Fluid")
    fracture = site.admin.add_finding(project, "Fracture")
    again = site.add_table(project, *table, ignore_unknown=True)
    assert (again.changed, again.problems) == (0, [])
    assert listing(site, project)[images[0]].findings == {"Fluid": "present", "Mass": "absent"}
    assert len(drain(reader, project, lambda _: {"Fracture": "absent"}, limit=1)) == 1
    site.admin.change_finding(project, fracture.id, retired=True)
    assert reader.next_task(project) is None


def test_given_splits_hold_and_conflicts_are_reported(site):
    project = site.project()
    images = site.add_images(project, 40, [f"p{n // 2}" for n in range(40)])
    site.fix_splits(train=images[:1])
    asked = ["test", "test", "train", "test", "fold 3", "", *["Val"] * 34]
    result = site.add_table(project, "file,split", *(f"{n}.png,{split}" for n, split in enumerate(asked)))
    assert [(problem.row, problem.kind) for problem in result.problems] == [
        *((row, "split_conflict") for row in (2, 3, 4, 5)),
        (6, "bad_value"),
    ]
    site.add_table(project, "file,Mass", *(f"{n}.png,{n % 2}" for n in range(40)))
    splits = [site.labels(project)[str(each)]["split"] for each in images]
    assert splits[:4] + splits[6:] == ["train"] * 4 + ["validation"] * 34


def test_patients_that_join_given_splits_are_reported(site):
    project = site.project()
    site.add_images(project, 2, patients=False)
    site.add_table(project, "file,split", "0.png,test", "1.png,train")
    assert site.add_table(project, "file,patient", "0.png,A", "1.png,A").problem_counts == {
        "split_conflict": 1
    }
    assert site.admin.images(project, split="train").total == 2


def test_a_cohort_is_read_but_never_trained_on(site):
    project = site.project()
    images = site.add_images(project, 40)
    outside = [
        each.image_id
        for each in site.admin.upload_images(
            project, [(f"o{n}.png", noise_png()) for n in range(6)], cohort="North"
        )
    ]
    rows = [f"{n}.png,{n % 2},0,{'South' * (n < 10)},train" for n in range(40)]
    result = site.add_table(project, "file,Mass,Effusion,cohort,split", *rows, "o0.png,1,0,,train")
    assert (result.splits_set, result.problem_counts) == (
        {"external": 10, "train": 30},
        {"split_conflict": 1},
    )
    assert {task.image_id for task in drain(site.user("reader", project), project)} == set(outside[1:])
    site.cycle(project)
    assert site.admin.models(project)[0].training_labels == 30
    labels = site.labels(project)
    assert [
        (labels[str(each)]["split"], labels[str(each)]["cohort"])
        for each in (images[0], outside[0], images[10])
    ] == [("external", "South"), ("external", "North"), ("train", "")]
    assert (site.admin.images(project, cohort="North").total, site.admin.status(project).cohorts) == (
        6,
        {"North": 6, "South": 10},
    )


def test_fields_are_filtered_on_exported_and_erased(site):
    project = site.project(keep_from_dicom=["age_band", "year"])
    header = {"PatientID": "ERASE-ME", "PatientAge": "093Y", "PatientSex": "F", "StudyDate": "20190605"}
    [old] = site.admin.upload_images(project, [("old.dcm", dicom_file(**header))])
    site.add_images(project, 2)
    site.add_table(
        project,
        "file,Mass,Ward,kVp",
        "old,1,ICU,120",
        "0.png,0,icu,90.5",
        "1.png,0,=A1,",
        keep=["Ward", "kVp"],
    )
    row = site.labels(project)[str(old.image_id)]
    assert list(row.items())[-4:] == [("Ward", "ICU"), ("age_band", "90+"), ("kVp", "120"), ("year", "2019")]
    assert b",'=A1," in site.exported(project)
    for conditions, total in (
        (["ward=ICU"], 2),
        (["ward=ICU", "kVp<100"], 1),
        (["year=2019"], 1),
        (["age_band=90+"], 1),
    ):
        assert site.admin.images(project, field=conditions).total == total
    with refused(422, "This project has: Ward, age_band"):
        site.admin.images(project, field=["sex=F"])
    site.admin.erase_patient(patient_id="ERASE-ME")
    assert site.query(select(ImageField.name).where(ImageField.image_id == old.image_id)) == []
    assert site.admin.status(project).fields == ["Ward", "kVp"]


def test_one_patient_with_most_of_the_images_is_pointed_out(site):
    project = site.project()
    site.add_images(project, 24, ["000000"] * 24)
    assert site.admin.status(project).patients == 24
    result = site.add_table(
        project, "file,patient,Mass", *(f"{n}.png,PAT1,1" for n in range(24)), split="test"
    )
    assert "24 of the 24 images are of one patient" in result.notes[0]
    notes = " ".join(site.admin.status(project).notes)
    assert "are of one patient" in notes and "no model can be trained" in notes


def test_every_export_imports_again_and_changes_nothing(site):
    project = site.project()
    site.add_images(project, 6, ["1", "1", "2", "3", "4", "5"])
    site.add_table(
        project,
        "file,reader,Mass,age",
        "0.png,R1,1,50",
        "0.png,R2,0,50",
        "1.png,,1,60",
        keep=["age"],
        cohort="Far",
    )
    add_boxes(site, project, "0.png,Mass,1,1,4,4")
    site.admin.upload_masks(project, [("0.png", mask(slice(2, 6)))])
    reader = site.user("reader", project)
    while task := reader.next_task(project):
        box = {"finding": "Effusion", "x": 1, "y": 1, "width": 5, "height": 5}
        reader.submit_read(task.task_id, {"Effusion": "present"}, boxes=[box])
    site.admin.upload_images(project, [("boxed.png", noise_png())])
    add_boxes(site, project, "boxed.png,Mass,1,1,4,4")
    before = exports(site, project)
    assert {image["file_name"] for image in json.loads(before["coco"])["images"]} <= before.keys()
    for name in ("labels.csv", *FORMATS):
        send = site.admin.upload_boxes if name == "coco" else site.admin.upload_labels
        result = send(project, (name, before[name]))
        assert (result.changed, result.problems, result.matched > 1) == (0, [], True), name
    assert exports(site, project) == before

    copy = site.project()
    site.add_images(copy, 1, [str(next(iter(listing(site, project).values())).patient_id)])
    folder = ("export.zip", site.exported(project, "folder"))
    assert sum(each.status == "accepted" for each in site.admin.upload_images(copy, [folder])) == 7
    assert site.admin.upload_labels(copy, folder).problems == []
    assert site.admin.status(copy).patients == 1 + site.admin.status(project).patients

    def rows(each):
        return sorted(
            (r["split"], r["Effusion"], r["Mass"], r["cohort"], r["age"]) for r in site.labels(each).values()
        )

    assert rows(copy) == rows(project)


def test_a_masks_parts_add_up_within_one_import_only(site):
    project = site.project()
    [image] = site.add_images(project, 1)

    def stored():
        return np.count_nonzero(pixels_of(site.admin.request("GET", f"/images/{image}/mask").content))

    left = site.admin.import_masks(project, [("set/leftMask/0.png", mask(slice(2, 6), (0, 0, 255)))])
    right = [("set/rightMask/0.png", mask(slice(8, 13), (0,), background=255))]
    site.admin.import_masks(project, right, import_id=left.import_id)
    assert stored() == 8 * 9
    assert (site.admin.import_masks(project, right, dry_run=True).overwritten, stored()) == (1, 8 * 9)
    both = site.admin.import_masks(
        project, [("0_left_mask.png", mask(slice(2, 4))), ("0_mask_right.png", mask(slice(9, 10)))]
    )
    assert stored() == 8 * 3
    site.admin.undo_import(project, left.import_id)
    assert stored() == 8 * 3
    site.admin.undo_import(project, both.import_id)
    with refused(404):
        stored()


def test_a_volumes_mask_on_another_grid_is_laid_by_its_header(site):
    project = site.admin.create_project("masked volumes", modality="ct", findings=["Mass"]).id
    values = hounsfield()
    [image] = site.admin.upload_images(project, [("a.nii.gz", nifti(values))])
    inside = np.zeros(values.shape, np.uint8)
    inside[2:6, :5, 9:] = 1
    before = site.backend.objects.get(site.stored_key(image.image_id, prepared_key))
    identity = gzip.compress(Nifti1Image(inside.T, np.eye(4)).to_bytes())
    finer = nifti(inside.repeat(3, axis=0)[1:], spacing=(0.5, 0.8, 2 / 3))
    result = site.admin.import_masks(project, [("a_mask.nii.gz", identity), ("a_mask.nii.gz", finer)])
    assert [each.status for each in result.results] == ["rejected", "accepted"]
    assert (voxels_of(site.admin.request("GET", f"/images/{image.image_id}/mask").content) == inside).all()
    assert site.backend.objects.get(site.stored_key(image.image_id, prepared_key)) != before
    site.admin.undo_import(project, result.import_id)
    assert site.backend.objects.get(site.stored_key(image.image_id, prepared_key)) == before
