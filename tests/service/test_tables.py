from sqlalchemy import func, select

from radloop.tables.labels import Read
from tests.support.files import dicom_file, noise_png
from tests.support.site import drain, refused


def cells(site, project, image):
    row = site.labels(project)[str(image)]
    return row["Effusion"], row["Mass"]


def test_not_read_absent_and_uncertain_stay_apart_from_table_to_export(site):
    project = site.project()
    images = site.add_images(project, 4)
    result = site.add_table(
        project, "Path,Effusion,Mass", "0.png,1.0,0.0", "1.png,-1.0,", "2.png,,0", "3.png,,"
    )
    assert (result.imported, result.problems) == (3, [])
    assert [cells(site, project, image) for image in images[:3]] == [("1", "0"), ("-1", ""), ("", "0")]
    assert {task.image_id for task in drain(site.user("reader", project), project)} == set(images[1:])


def test_importing_twice_or_importing_our_export_changes_nothing(site):
    project = site.project()
    site.add_images(project, 5)
    table = ["file,patient,findings", *(f"{n}.png,patient {n},Mass" for n in range(5))]
    assert site.add_table(project, *table).changed == 5
    exported = site.exported(project)
    for again in (
        site.add_table(project, *table),
        site.admin.upload_labels(project, ("export.csv", exported)),
    ):
        assert (again.imported, again.changed, again.problems) == (5, 0, [])
    assert site.query(select(func.count()).where(Read.project_id == project)) == [(5,)]
    assert site.exported(project) == exported


def test_readers_outrank_tables_and_later_tables_outrank_earlier(site):
    project = site.project()
    [image] = site.add_images(project, 1)
    task = site.admin.next_task(project)
    site.add_table(project, "file,Effusion,Mass", "0.png,1,1")
    site.add_table(project, "file,Mass", "0.png,0")
    assert cells(site, project, image) == ("1", "0")
    site.admin.submit_read(task.task_id, {"Effusion": "absent"})
    site.add_table(project, "file,Effusion,Mass", "0.png,-1,1")
    assert cells(site, project, image) == ("0", "1")


def test_images_are_found_by_path_alias_or_uid_and_the_rest_is_reported(site):
    project, copied = site.project(), noise_png()
    files = [
        ("train/patient1/view1.jpg", noise_png()),
        ("train/patient2/view1.jpg", noise_png()),
        ("first name.png", copied),
        ("Second Name.png", copied),
        ("IM1", dicom_file(SOPInstanceUID="1.2.3.4")),
        ("twice.png", noise_png()),
    ]
    images = [result.image_id for result in site.admin.upload_images(project, files)]
    result = site.add_table(
        project,
        "file,findings",
        r"D:\chexpert\train\patient1\view1.png,Mass",
        "train/patient9/view1.jpg,Effusion",
        "view1.jpg,Effusion",
        "second name,Effusion",
        "1.2.3.4,Effusion|Mass",
        "nowhere.png,Mass",
        "patient2/view1.jpg,Efusion",
        "twice.png,Mass",
        "twice.png,No Finding",
    )
    assert [problem.row for problem in result.problems] == [3, 4, 7, 8, 9, 10]
    assert result.problem_counts == {
        "ambiguous_image": 1,
        "unknown_image": 2,
        "unknown_finding": 1,
        "disagreement": 2,
    }
    assert result.imported == len(site.labels(project)) == 3
    assert [cells(site, project, images[n]) for n in (0, 2, 4)] == [("0", "1"), ("1", "0"), ("1", "1")]


def test_an_unusable_table_is_refused_with_its_headings(site):
    project = site.project()
    with refused(422, "Its headings are 'a', 'b'"):
        site.add_table(project, "a,b", "1,2")
    assert site.admin.imports(project) == []


def test_exported_text_stays_text_in_a_spreadsheet(site):
    project = site.project(findings=["=1+1", "@cmd", "-x"])
    site.add_images(project, 1)
    drain(site.admin, project, lambda task: {"=1+1": "uncertain"})
    header, row = site.exported(project).decode("utf-8-sig").splitlines()
    assert header == "image_id,split,synthetic,'=1+1,'@cmd,'-x,patient,study,view"
    assert ",0,-1,,," in row
    assert site.admin.upload_labels(project, ("export.csv", site.exported(project))).imported == 1
