"""Public data sets' and other tools' files, in their published layouts. The rows are made up."""

import gzip
import json

import pytest

from radloop.inputs.spreadsheets import csv_text
from tests.support.ct import hounsfield, nifti
from tests.support.files import dicom_file, noise, picture_file, zip_file
from tests.support.site import refused

P, A, U = "present", "absent", "uncertain"


class Project:
    """Its pictures are 100 x 80."""

    def __init__(self, site, *names, findings=("Effusion", "Mass")):
        self.admin, self.id, self.findings = site.admin, site.project(findings=list(findings)), findings
        files = [(name, picture_file(noise((80, 100)))) if isinstance(name, str) else name for name in names]
        self.image_ids = [result.image_id for result in site.admin.upload_images(self.id, files)]

    def images(self):
        found = {image.id: image for image in self.admin.images(self.id).images}
        return [found[each] for each in self.image_ids]

    def labels(self, content, name="table", **options):
        self.result = self.admin.upload_labels(self.id, (name, _bytes(content)), **options)
        return [tuple(map(image.findings.get, self.findings)) for image in self.images()]

    def boxes(self, content, **options):
        self.result = self.admin.upload_boxes(self.id, ("boxes", _bytes(content)), **options)
        return [
            [(b.finding, b.x, b.y, b.width, b.height) for b in image.imported_boxes]
            for image in self.images()
        ]

    def patients(self):
        numbers = [image.patient_id for image in self.images()]
        return [numbers.index(each) for each in numbers]


def _bytes(content):
    return (
        content
        if isinstance(content, bytes)
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )


def test_nihs_box_file_takes_no_finding_away_and_its_lists_give_splits(site):
    project = Project(site, "1_000.png", "2_000.png")
    project.labels("1_000.png\n", "test_list.txt")
    project.labels("2_000.png\n", "train_val_list.txt")
    header = "Image Index,Finding Labels,Patient ID,View Position\n"
    project.labels(header + "1_000.png,Effusion|Mass,1,PA\n2_000.png,No Finding,2,AP")
    boxes = "Image Index,Finding Label,Bbox [x,y,w,h],,,\n1_000.png,Mass,256,256,512,512\n"
    assert project.labels(boxes) == [(P, P), (A, A)]
    assert project.result.holds == ["boxes"]
    assert project.labels(boxes + "1_000.png,Mass,,,,\n") == [(P, P), (A, A)]
    first, second = project.images()
    assert (first.split, first.view, second.split != "test", second.view) == ("test", "PA", True, "AP")


def test_chexpert(site):
    names = [f"train/patient0000{p}/study{s}/view1_frontal.jpg" for p, s in ((1, 1), (1, 2), (2, 1))]
    project = Project(site, *(f"small/{name}" for name in names))
    assert project.patients() == [0, 0, 2]
    cells = ("Female,68,Frontal,AP,1.0,,", "Female,93,Lateral,,,-1.0,1.0", "Male,40,Frontal,PA,,0.0,")
    table = "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Pleural Effusion,Lung Lesion\n"
    table += "".join(f"CheXpert-v1.0/{name},{row}\n" for name, row in zip(names, cells, strict=True))
    assert project.labels(table, column=["Lung Lesion=Mass"], keep=["Age"]) == [(A, A), (U, P), (A, None)]
    assert [(image.view, image.fields["Age"]) for image in project.images()] == [
        ("AP", 68),
        ("LATERAL", 90),
        ("PA", 40),
    ]


def test_a_patient_in_the_tables_path_alone(site):
    project = Project(site, "a.jpg", "b.jpg", "c.jpg")
    project.labels("Path,Mass\nx/patient1/a.jpg,1\nx/patient1/b.jpg,0\nx/patient2/c.jpg,0")
    assert project.patients() == [0, 0, 2]


@pytest.mark.parametrize("folders", [("p10/p1001/s7001/", "p10/p1002/s7002/"), ("", "")])
def test_mimic(site, folders):
    project = Project(site, f"{folders[0]}aa.jpg", f"{folders[0]}bb.jpg", f"{folders[1]}cc.jpg")
    split = (
        "dicom_id,study_id,subject_id,split\naa,7001,1001,validate\nbb,7001,1001,validate\ncc,7002,1002,test"
    )
    project.labels(gzip.compress(split.encode()))
    table = "subject_id,study_id,Mass,No Finding,Pleural Effusion\n1001,7001,,,1.0\n1002,7002,,1.0,\n1003,7003,,1.0,"
    assert project.labels(table) == [(P, None), (P, None), (A, A)]
    assert project.result.problem_counts == {"unknown_image": 1}
    first, second, third = project.images()
    assert (first.split, second.split, third.split) == ("validation", "validation", "test")
    assert first.study_uid == second.study_uid != third.study_uid


def test_studies_by_accession_number_and_by_a_folder_that_many_patients_have(site):
    views = [dicom_file(AccessionNumber="0042", PatientID="7", StudyInstanceUID="1.2.7") for _ in range(2)]
    project = Project(
        site, ("a", views[0]), ("b", views[1]), "patient1/study1/x.png", "patient2/study1/x.png"
    )
    assert project.labels("Accession Number,Mass\n42,1\nstudy1,1") == [(None, P)] * 2 + [(None, None)] * 2
    assert project.result.problem_counts == {"ambiguous_image": 1}
    assert project.labels("patient,study,Effusion\n2,1,0")[2:] == [(None, None), (A, None)]


def test_a_table_of_patients_gives_splits_but_labels_only_a_single_study(site):
    project = Project(site, *((name, dicom_file(PatientID=patient)) for name, patient in ("aP", "bP", "cQ")))
    assert project.labels("patient,split,Mass\nP,test,1\nQ,train,1") == [
        (None, None),
        (None, None),
        (None, P),
    ]
    assert [image.split for image in project.images()] == ["test", "test", "train"]
    assert "several studies" in project.result.problems[0].reason


def test_padchest(site):
    project = Project(site, "1_a.png", "2_b.png", "3_c.png", "4_d.png")
    labels = (["pleural effusion", " chronic changes"], ["normal"], ["unchanged"], ["pulmonary mass"])
    rows = [
        [at, name, 0, 900 + at, 10**37 + at, "AP_horizontal", "sin cambi", each]
        for at, (name, each) in enumerate(
            zip(("1_a.png", "2_b.png", "3_c.png", "4_d.png"), labels, strict=True)
        )
    ]
    header = ["", "ImageID", "ImageDir", "StudyID", "PatientID", "Projection", "Report", "Labels"]
    assert project.labels(csv_text([header, *rows]), ignore_unknown=True) == [
        (P, A),
        (A, A),
        (None, None),
        (A, P),
    ]
    assert {image.view for image in project.images()} == {"AP"}


def test_vindr_gives_a_read_for_each_radiologist(site):
    project = Project(site, "a.png", "b.png")
    table = "image_id,class_name,class_id,rad_id,x_min,y_min,x_max,y_max\n"
    table += "a,Pleural effusion,10,R1,10,10,30,40\na,Nodule/Mass,8,R1,1,1,5,5\na,Pleural effusion,10,R2,12,10,30,40\n"
    table += "a,No finding,14,R3,,,,\nb,No finding,14,R1,,,,\n"
    rename = {"rename": ["Nodule/Mass=Mass"]}
    assert project.labels(table, **rename) == [(P, A), (A, A)]
    assert project.result.holds == ["labels", "boxes"]
    reads = site.admin.request("POST", f"/images/{project.image_ids[0]}/case").json()["reads"]
    assert {read["reader"]: read["findings"]["Mass"] for read in reads} == {"R1": P, "R2": A, "R3": A}
    project.labels(table, **rename)
    assert project.result.changed == 0
    assert project.boxes(table, **rename) == [
        [("Effusion", 10, 10, 20, 30), ("Effusion", 12, 10, 18, 30), ("Mass", 1, 1, 4, 4)],
        [],
    ]
    assert project.labels("image_id,rad_id,Mass,No finding\na,R2,1,0")[0] == (P, P)


def test_rsna(site):
    table = "patientId,x,y,width,height,Target\na,10,10,20,20,1\na,50,10,20,20,1\nb,,,,,0"
    project = Project(site, "a.png", "b.png", findings=["Pneumonia"])
    assert project.labels(table) == [(P,), (A,)]
    assert project.boxes(table) == [[("Pneumonia", 10, 10, 20, 20), ("Pneumonia", 50, 10, 20, 20)], []]
    project = Project(site, "a.png", "b.png")
    with refused(422, "Target=FINDING"):
        project.boxes(table)
    assert project.labels(table, column=["Target=Mass"]) == [(None, P), (None, A)]


def test_ct_rate(site):
    project = site.admin.create_project("ct-rate", modality="ct", findings=["Effusion", "Nodule"]).id
    names = ["train_1_a_1.nii.gz", "train_1_b_1.nii.gz", "train_10_a_1.nii.gz"]
    site.admin.upload_images(project, [(name, nifti(hounsfield())) for name in names])
    result = site.add_table(
        project, "VolumeName,Pleural effusion,Lung nodule", *(f"{name},0,1" for name in names)
    )
    status = site.admin.status(project)
    assert (result.imported, status.patients, status.findings["Nodule"].present) == (3, 2, 3)


REGION = {"x": 20, "y": 25, "width": 40, "height": 50, "rotation": 0, "rectanglelabels": ["Mass"]}
SIZE = {"original_width": 100, "original_height": 80}
UPLOADED = "/data/upload/3/0a1b2c3d-a.png"


@pytest.mark.parametrize(
    "export",
    [
        [
            {
                "data": {"image": UPLOADED},
                "annotations": [
                    {
                        "completed_by": 1,
                        "result": [SIZE | {"value": REGION}, {"value": {"choices": ["Effusion"]}}],
                    },
                    {
                        "completed_by": 2,
                        "was_cancelled": True,
                        "result": [{"value": {"choices": ["Normal"]}}],
                    },
                ],
                "predictions": [{"result": [SIZE | {"value": REGION | {"x": 1}}]}],
            },
            {
                "data": {"image": "b.png"},
                "annotations": [{"completed_by": 1, "result": [{"value": {"choices": ["Normal"]}}]}],
            },
        ],
        [
            {
                "image": UPLOADED,
                "label": [REGION | SIZE],
                "dx": "Effusion",
                "annotator": 1,
                "annotation_id": 1,
            },
            {"image": "b.png", "dx": "Normal", "annotator": 1, "annotation_id": 2},
        ],
        csv_text(
            [
                ["annotation_id", "annotator", "choice", "id", "image", "label"],
                [1, 1, "Effusion", 1, UPLOADED, json.dumps([REGION | SIZE])],
                [2, 1, "Normal", 2, "b.png", ""],
            ]
        ),
    ],
    ids=["json", "json-min", "csv"],
)
def test_label_studio(site, export):
    project = Project(site, "a.png", "b.png")
    assert project.labels(export) == [(P, P), (A, A)]
    assert (project.boxes(export), project.result.problems) == ([[("Mass", 20, 20, 40, 40)], []], [])


def test_cvat(site):
    export = """<?xml version="1.0"?><annotations><version>1.1</version>
    <image name="x/a.png" width="100" height="80">
      <box label="Mass" xtl="20" ytl="35" xbr="80" ybr="45" rotation="90"/></image>
    <image name="b.png" width="50" height="40">
      <polygon label="Effusion" points="5,5;15,6;10,20"/><tag label="Mass"/></image>
    <image name="c.png" width="100" height="80"/></annotations>"""
    project = Project(site, "a.png", "b.png", "c.png")
    assert project.labels(zip_file({"annotations.xml": export})) == [(None, P), (P, P), (None, None)]
    assert project.boxes(export) == [[("Mass", 45, 10, 10, 60)], [("Effusion", 10, 10, 20, 30)], []]


def test_mdai(site):
    uids = [{"SOPInstanceUID": f"1.2.{n}.1", "StudyInstanceUID": f"1.2.{n}"} for n in (1, 2)]
    project = Project(site, *((str(at), dicom_file(**each)) for at, each in enumerate(uids)))
    box = {"data": {"x": 1, "y": 2, "width": 3, "height": 4}, "width": 16, "height": 16}
    annotations = [
        uids[0] | box | {"labelId": "L_1", "createdById": "U_1"},
        {"StudyInstanceUID": "1.2.2", "labelId": "L_2", "createdById": "U_1", "data": None},
    ]
    labels = [{"id": "L_1", "name": "Mass"}, {"id": "L_2", "name": "Normal"}]
    export = {"labelGroups": [{"labels": labels}], "datasets": [{"annotations": annotations}]}
    assert project.labels(export) == [(A, P), (A, A)]
    assert project.boxes(export) == [[("Mass", 1, 2, 3, 4)], []]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("file,class,xmin,ymin,xmax,ymax\na,Mass,0.2,0.25,0.6,0.75", {}),
        ("file;class;cx;cy;w;h\na;Mass;40,0;50;40;50", {"units": "percent"}),
        ("filename,width,height,class,xmin,ymin,xmax,ymax\na,50,40,Mass,10,10,30,30", {}),
        ("file,class,xmin,ymin,xmax,ymax,width,height\na,Mass,20,20,60,60,40,40", {}),
        ('file,label,bbox\na,Mass,"[40, 50, 80, 100]"', {"side": 200}),
    ],
)
def test_boxes_in_other_units_and_frames(site, table, options):
    assert Project(site, "a.png").boxes(table, **options) == [[("Mass", 20, 20, 40, 40)]]


def test_boxes_that_cannot_be_placed_are_reported(site):
    project = Project(site, "a.png")
    table = "file,class,x,y,w,h,image_width,image_height\na,Mass,.2,.2,.4,.4,,\na,Mass,9,9,9,9,80,100\na,Mass,9,9,9,9,,"
    assert project.boxes(table) == [[("Mass", 9, 9, 9, 9)]]
    assert [
        "under one pixel" in project.result.problems[0].reason,
        "turned" in project.result.problems[1].reason,
    ] == [True] * 2
