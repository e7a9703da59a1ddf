"""The Import page: previews, mappings, the history, and outages."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import answering, link_for, on_screen, screen
from tests.support.files import dicom_file, noise, noise_png, picture_file, zip_file

NIH = {
    "Data_Entry_2017.csv": b"Image Index,Finding Labels,Patient ID\n0.png,Effusion|Mass,1\n1.png,No Finding,2\n",
    "BBox_List_2017.csv": b"Image Index,Finding Label,Bbox [x,y,w,h],,,\n0.png,Mass,256,256,512,512\n",
    "test_list.txt": b"0.png\n",
    "README.txt": b"Chest films.\n",
}


@pytest.fixture
def project(site):
    return site.project()


@pytest.fixture
def page(site, visit, project):
    return visit(site.admin, f"/projects/{project}/import")


def choose(page, label, name, data):
    page.get_by_label(label, exact=True).set_input_files({"name": name, "mimeType": "", "buffer": data})


def figure(page, name):
    return page.locator(f".preview .figures div:has(dt:text-is('{name}')) dd")


def test_a_zip_with_nihs_tables_brings_labels_boxes_and_splits(site, page, project):
    choose(page, "Choose files", "nih.zip", zip_file(NIH | {"0.png": noise_png(), "1.png": noise_png()}))
    expect(page.locator(".preview h2")).to_have_text(
        [
            "Table: nih.zip/test_list.txt",
            "Labels: nih.zip/Data_Entry_2017.csv",
            "Boxes: nih.zip/BBox_List_2017.csv",
        ]
    )
    assert site.admin.imports(project) == []
    page.get_by_role("button", name="Import all").dblclick()
    expect(page.locator("#history tbody tr")).to_have_count(3)
    [image] = site.admin.images(project, finding="Effusion").images
    assert (image.split, image.findings["Mass"], len(image.imported_boxes)) == ("test", "present", 1)

    page.goto(f"/projects/{project}/images/{image.id}")
    on_screen(page)
    assert (screen(page).std(axis=2) > 30).sum() > 500  # the box is in colour, and the film is grey


def test_a_refused_table_is_mapped_imported_and_undone(site, page, project):
    site.add_images(project, 2)
    choose(
        page,
        "Choose a table",
        "befunde.csv",
        "Bild;Befund;Station\n0;Erguss;Süd\n1;Tumor;Süd\n7;Tumor;\n".encode("cp1252"),
    )
    expect(page.locator(".preview .error")).to_contain_text("Its headings are 'Bild', 'Befund', 'Station'")
    for label, choice in (
        ("Column Bild", "file"),
        ("Column Befund", "findings"),
        ("Column Station", "field"),
    ):
        page.get_by_label(label).select_option(choice)
        expect(page.locator(".preview[aria-busy]")).to_have_count(0)
    page.get_by_label("Name Erguss").select_option("Effusion")
    expect(figure(page, "Labelled")).to_have_text("1")
    page.get_by_label("Name Tumor").select_option("Mass")
    expect(figure(page, "Labelled")).to_have_text("2")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download all problems").click()
    assert "unknown_image,4,,7," in download.value.path().read_text()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#history")).to_contain_text("2 labels")
    assert site.admin.images(project, field=["Station=Süd"], finding="Mass").total == 1

    asked = answering(page, lambda _: True)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#history")).to_contain_text("undone by admin")
    assert "befunde.csv? It touched 2 images" in asked[0]
    assert site.labels(project) == {}


def test_a_stale_preview_is_shown_again_and_not_imported(site, page, project):
    site.add_images(project, 1)
    choose(page, "Choose a table", "t.csv", b"file,Mass\n0.png,1")
    expect(figure(page, "Overwritten")).to_have_text("0")
    site.add_table(project, "file,Mass", "0.png,0")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator(".preview .error")).to_contain_text("nothing was imported")
    expect(figure(page, "Overwritten")).to_have_text("1")
    assert len(site.admin.imports(project)) == 1


def test_masks_are_previewed(site, page, project):
    site.add_images(project, 1)
    choose(page, "Lung masks", "0_mask.png", picture_file(255 * (noise() > 99).astype("uint8")))
    expect(page.locator(".preview h2")).to_have_text("Masks: 1 accepted")
    assert site.admin.imports(project) == []
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#history")).to_contain_text("1 masks")


@pytest.mark.parametrize("trouble", ["connection", "session"])
def test_files_wait_out_a_cut_connection_or_an_ended_session(site, page, project, trouble):
    if trouble == "connection":
        page.route("**/images?*", lambda route: route.abort())
    else:
        page.context.clear_cookies()
    choose(page, "Choose files", "a.dcm", dicom_file())
    expect(page.locator("#waiting")).to_contain_text("Files still to send: 1")
    expect(page.locator("#outcome")).to_be_hidden()
    page.unroute("**/images?*")
    tab = page.context.new_page()
    tab.goto(link_for(site, site.admin))
    tab.wait_for_url(lambda url: "/welcome" not in url)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#summary")).to_have_text("1 accepted")
