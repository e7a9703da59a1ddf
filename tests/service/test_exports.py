import csv
import hashlib
import io
import json
import subprocess
import zipfile

import highdicom
import numpy as np
import pytest

from tests.support.files import dicom_file, noise, picture_file, pixels_of
from tests.support.programs import need, sample_data
from tests.support.site import drain, refused

NIH_BOXES = "Image Index,Finding Label,Bbox [x,y,w,h],,,\n"


def unzip(data):
    """The members, checked against the manifest, and the manifest."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    listed = {file["name"]: (file["bytes"], file["sha256"]) for file in manifest["files"]}
    assert listed == {
        name: (len(content), hashlib.sha256(content).hexdigest()) for name, content in members.items()
    }
    return members, manifest


def rows(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def dicom_errors(data, folder):
    (folder / "file.dcm").write_bytes(data)
    report = subprocess.run(
        [need("dciodvfy"), folder / "file.dcm"], capture_output=True, text=True, errors="replace"
    )
    return [line for line in report.stderr.splitlines() if line.startswith("Error")]


def add_boxes(site, project, text, **options):
    return site.admin.upload_boxes(project, ("boxes", text.encode()), **options)


def test_reads_with_their_revisions(site):
    project = site.project()
    site.add_images(project, 1)
    reader = site.user("reader", project)
    [task] = drain(reader, project)
    reader.submit_read(task.task_id, {"Mass": "uncertain"})
    site.add_table(project, "file,findings", "0.png,Effusion")
    name = reader.me().name
    assert [
        (r["source"], r["user"], r["revision"], r["current"], r["Effusion"], r["Mass"])
        for r in rows(site.exported(project, "reads-csv"))
    ] == [
        ("reader", name, "1", "0", "0", "0"),
        ("reader", name, "2", "1", "", "-1"),
        ("table", "admin", "1", "1", "1", "0"),
    ]
    assert json.loads(site.exported(project, "reads-jsonl").splitlines()[1])["findings"] == {
        "Mass": "uncertain"
    }
    assert json.loads(site.exported(project, "jsonl"))["findings"] == {
        "Effusion": "present",
        "Mass": "uncertain",
    }


def test_a_manifest_and_more_than_one_page(site, monkeypatch):
    monkeypatch.setattr("radloop.workflows.exports.records._PAGE", 4)
    project = site.project()
    site.add_images(project, 10)
    site.add_table(project, "file,findings", *(f"{n}.png,Mass" for n in range(10)))
    members, manifest = unzip(site.exported(project, manifest=True))
    assert members == {"labels.csv": site.exported(project)}
    assert manifest["counts"] == {
        "images": 10,
        "images in test": 2,
        "images in train": 7,
        "images in validation": 1,
    }
    assert len(json.loads(site.exported(project, "coco"))["images"]) == 10


@pytest.mark.parametrize("format", ["csv", "jsonl", "reads-csv", "reads-jsonl", "coco", "sr", "folder"])
def test_an_empty_project_exports(site, format):
    assert unzip(site.exported(site.project(), format, manifest=True))[1]["counts"]["images"] == 0


def test_source_names_only_for_those_allowed(site):
    project = site.project()
    site.admin.upload_images(project, [("=cmd|secret.dcm", dicom_file(PatientID="P-1"))])
    drain(site.admin, project)
    for format in ("csv", "jsonl", "reads-csv", "reads-jsonl", "coco"):
        assert b"secret" not in site.exported(project, format)
    with refused(403, "can_reidentify"):
        site.exported(project, sources=True)
    allowed, data = site.user("engineer", project, can_reidentify=True), io.BytesIO()
    allowed.export(project, data, sources=True)
    [row] = rows(data.getvalue())
    assert (row["source_files"], row["source_patient_ids"]) == ("'=cmd|secret.dcm", "P-1")
    assert site.admin.audit_events(action="export.sources", limit=1)[0].user == allowed.me().name


def test_a_training_folder(site):
    project, pixels = site.project(findings=["normal", "../ill"], task="multiclass"), noise()
    real, synthetic = site.admin.upload_images(
        project, [("a.png", picture_file(pixels)), ("b", dicom_file(SyntheticData="YES"))]
    )
    site.admin.upload_masks(project, [("a.png", picture_file(np.eye(16, dtype=np.uint8)))])
    drain(site.admin, project, lambda task: {"../ill": "present"})
    members, _ = unzip(site.exported(project, "folder"))
    listed = {row["image_id"]: row for row in rows(members.pop("labels.csv"))}
    row = listed[str(real.image_id)]
    assert row["file"] == f"{row['split']}/1__ill/{real.image_id}.png"
    assert members.keys() == {
        row["file"],
        f"masks/{real.image_id}.png",
        f"synthetic/1__ill/{synthetic.image_id}.png",
    }
    assert np.array_equal(pixels_of(members[row["file"]]), pixels)


def test_boxes_in_by_nihs_file_and_out_and_in_again_by_coco(site):
    project = site.project(findings=["Infiltration", "Mass"])
    site.add_images(project, 2)
    lines = [
        "0.png,Infiltrate,64,128,256,512",
        "0.png,Mass,0,0,64,64",
        "1.png,Mass,2000,0,9,9",
        "1.png,Hernia,1,1,1,1",
        "7.png,Mass,1,1,1,1",
        "1.png,Mass,a,1,1,1",
    ]
    result = add_boxes(site, project, NIH_BOXES + "\n".join(lines))
    assert (result.imported, [problem.row for problem in result.problems]) == (2, [4, 5, 6, 7])
    assert site.labels(project) == {}
    exported = site.exported(project, "coco")
    coco = json.loads(exported)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert [(names[a["category_id"]], a["bbox"]) for a in coco["annotations"]] == [
        ("Infiltration", [1, 2, 4, 8]),
        ("Mass", [0, 0, 1, 1]),
    ]
    assert add_boxes(site, project, exported.decode()).imported == 2
    assert site.exported(project, "coco") == exported

    add_boxes(
        site, project, "image_id;class_name;x_min;y_min;x_max;y_max\n1;mass;1,5;2;3;4\n0;No finding;;;;"
    )
    later = json.loads(site.exported(project, "coco"))["annotations"]
    assert [each["bbox"] for each in later if each not in coco["annotations"]] == [[1.5, 2, 1.5, 2]]
    with refused(422, "cannot be read as COCO"):
        add_boxes(site, project, '{"images": []}')


def test_the_dicom_that_we_create_is_valid_and_says_what_was_read(site, tmp_path):
    project = site.project(findings=["Épanchement", "Mass"])
    files = [
        ("a.png", picture_file(noise())),
        ("b.png", picture_file(noise((15, 15, 3)))),
        ("c.png", picture_file(noise(top=4096, dtype=np.uint16))),
        ("d.dcm", dicom_file()),
    ]
    images = [result.image_id for result in site.admin.upload_images(project, files)]
    drain(site.admin, project, lambda task: {"Épanchement": "uncertain", "Mass": "present"})
    add_boxes(site, project, "file,finding,x,y,width,height\nd,Mass,1,2,3,4")
    members, _ = unzip(site.exported(project, "sr"))
    assert [dicom_errors(members[f"{image}.dcm"], tmp_path) for image in images] == [[]] * 4

    report = highdicom.sr.srread(io.BytesIO(members[f"{images[3]}.dcm"]))
    [group], [box] = (
        report.content.get_image_measurement_groups(),
        report.content.get_planar_roi_measurement_groups(),
    )
    assert {e.name.meaning: e.value.meaning for e in group.get_qualitative_evaluations()} == {
        "Épanchement": "Uncertain",
        "Mass": "Present",
    }
    assert (box.finding_type.meaning, box.roi.value[[0, 2]].tolist()) == ("Mass", [[1, 2], [4, 6]])
    stored = highdicom.imread(io.BytesIO(site.admin.file(images[3])))
    assert (report.StudyInstanceUID, report.PatientID) == (stored.StudyInstanceUID, stored.PatientID)
    assert group.source_images[0].referenced_sop_instance_uid == stored.SOPInstanceUID

    for image in site.admin.images(project).images:
        if image.id != images[3]:
            reply = site.admin.request(
                "GET", f"/projects/{project}/dicomweb/studies/{image.study_uid}"
            ).content
            assert dicom_errors(reply.split(b"\r\n\r\n", 1)[1].rsplit(b"\r\n--", 1)[0], tmp_path) == []


def test_deidentifying_a_real_radiograph_adds_no_dicom_error(embedded_site, tmp_path):
    source = (sample_data("dicom") / "RG1_J2KI.dcm").read_bytes()
    [result] = embedded_site.admin.upload_images(embedded_site.project(), [("a", source)])
    assert set(dicom_errors(embedded_site.admin.file(result.image_id), tmp_path)) <= set(
        dicom_errors(source, tmp_path)
    )
