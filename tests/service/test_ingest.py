from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pydicom import uid

from tests.support.files import dicom_file, noise, noise_png, picture_file, pixels_of, zip_file
from tests.support.site import drain, refused


def verdicts(results):
    return [result.status.value for result in results]


def test_each_file_gets_its_own_verdict(site):
    project, pixels = site.project(), noise()
    files = {
        "a.png": picture_file(pixels),
        "cut.png": picture_file(noise())[:100],
        "same pixels.tif": picture_file(pixels, "TIFF"),
        "notes.txt": b"hello",
        "empty.jpg": b"",
        "burned.dcm": dicom_file(BurnedInAnnotation="YES"),
        "capture.dcm": dicom_file(SOPClassUID=uid.SecondaryCaptureImageStorage),
        'b "x" é.dcm': dicom_file(),
    }
    results = site.admin.upload_images(project, files.items())
    assert [result.file for result in results] == list(files)
    assert verdicts(results) == [
        "accepted",
        "rejected",
        "duplicate",
        "skipped",
        "rejected",
        "held",
        "held",
        "accepted",
    ]
    assert all(result.reason for result in results if result.status != "accepted")
    assert np.array_equal(pixels_of(site.admin.rendered(results[0].image_id)), pixels)
    assert {task.image_id for task in drain(site.admin, project)} == {
        results[0].image_id,
        results[-1].image_id,
    }


def test_the_same_upload_from_several_clients_is_stored_once(site):
    project, files = site.project(), [(f"{n}.png", noise_png()) for n in range(10)]
    before = site.objects("images")
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: site.admin.upload_images(project, files), range(4)))
    assert len({tuple(result.image_id for result in reply) for reply in replies}) == 1
    assert sum(verdicts(reply).count("accepted") for reply in replies) == 10
    assert len(site.objects("images") - before) == 10
    assert verdicts(site.admin.upload_images(site.project(), files)) == ["accepted"] * 10


def test_the_same_uid_with_other_pixels_never_overwrites(site):
    project = site.project()
    files = [(name, dicom_file(SOPInstanceUID="1.2.3")) for name in "abc"]
    results = site.admin.upload_images(project, files[:2]) + site.admin.upload_images(project, files[2:])
    assert verdicts(results) == ["accepted"] * 3
    assert len({site.admin.rendered(result.image_id) for result in results}) == 3
    assert verdicts(site.admin.upload_images(project, files)) == ["duplicate"] * 3


def test_a_cd_as_a_zip(site):
    project, study = site.project(), dicom_file()
    cd = {
        "CD/DICOMDIR": b"",
        "CD/DICOM/IM1": study,
        "CD/DICOM/IM1 (copy)": study,
        "CD/DICOM/IM2": dicom_file(),
        "CD/viewer/viewer.exe": b"MZ" + bytes(500),
        "CD/IHE_PDI/preview.jpg": picture_file(noise(), "JPEG"),
        "__MACOSX/CD/._IM1.dcm": b"\0\5\x16\7",
    }
    results = site.admin.upload_images(project, [("cd.zip", zip_file(cd))])
    assert [result.file for result in results] == [f"cd.zip/{name}" for name in cd]
    assert verdicts(results) == [
        "skipped",
        "accepted",
        "duplicate",
        "accepted",
        "skipped",
        "skipped",
        "skipped",
    ]
    assert "accepted" not in verdicts(site.admin.upload_images(project, [("cd.zip", zip_file(cd))]))


def test_a_request_that_is_not_an_upload_is_told_how_to_be_one(site):
    project = site.project()
    with refused(422, "field `files`"):
        site.admin.request("POST", f"/projects/{project}/images", files={"file": ("a.png", noise_png())})
    with refused(422, "each of the 1 files"):
        site.admin.upload_images(project, [("a.png", noise_png())], ["one", "two"])


def test_lung_masks_find_their_images(site):
    project = site.project()
    images = site.add_images(project, 3)
    mask = np.zeros((32, 32), np.uint8)
    mask[8:24, 4:12] = 1
    files = {
        "masks/0_mask.png": picture_file(mask),
        "1.png": picture_file(mask[:10]),
        "2.png": noise_png(),
        "9.png": picture_file(mask),
    }
    results = site.admin.upload_masks(project, files.items())
    assert verdicts(results) == ["accepted", "rejected", "rejected", "rejected"]
    assert ["shape" in results[1].reason, "shades" in results[2].reason, "No image" in results[3].reason] == [
        True
    ] * 3
    stored = pixels_of(site.admin.request("GET", f"/images/{images[0]}/mask").content)
    assert np.array_equal(stored, mask[::2, ::2] * 255)
