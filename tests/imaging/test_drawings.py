import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from radloop.imaging.radiograph.decode import decode
from radloop.imaging.radiograph.drawings import drawing_mask, without_drawings
from radloop.imaging.radiograph.picture import Picture
from radloop.platform.keys import Keys
from radloop.schemas.imaging import Drawings
from radloop_launcher.demo.phantoms import make_phantom
from tests.support.files import drawn_on, picture_file

VETERINARY = [
    "canine-thorax-lat-001.jpg",
    "mendeley-vhs-1.dcm",
    "vetxray-feline-normal.dcm",
    "vetxray-feline-pleural-effusion.dcm",
]


def opened(data):
    return decode("film", data, Keys("test")).picture


@pytest.fixture(scope="module", params=["phantom", *VETERINARY])
def film(request):
    if request.param == "phantom":
        return make_phantom(0).pixels
    if not (folder := os.environ.get("RADLOOP_SAMPLE_DATA")):
        pytest.skip("needs RADLOOP_SAMPLE_DATA")
    return opened(Path(folder, "veterinary", request.param).read_bytes()).grey()


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_green_lines_go_and_no_pixel_outside_the_mask_changes(film, kind):
    marked = drawn_on(film)
    picture, lines = opened(picture_file(marked, kind, quality=90)), (marked != film[..., None]).any(2)
    mask, cleaned = (
        drawing_mask(picture.colour, Drawings.GREEN),
        without_drawings(picture.grey(), picture.colour, Drawings.GREEN),
    )
    assert picture.is_drawn_on
    assert mask[lines].mean() > 0.995
    assert mask.sum() < 5 * lines.sum()
    assert np.array_equal(cleaned[~mask], picture.grey()[~mask])
    before, after = (
        np.abs(each[lines].astype(int) - film[lines]).mean() for each in (picture.grey(), cleaned)
    )
    assert after < before / 3


def test_grey_and_tinted_films_are_untouched(film):
    for samples in (
        film,
        cv2.cvtColor(film, cv2.COLOR_GRAY2RGB),
        (film[..., None] * (0.7, 1, 0.85)).astype(np.uint8),
    ):
        picture = Picture.from_samples(samples)
        assert not picture.is_drawn_on
        assert picture.preview_png(Drawings.ANY) == picture.preview_png()


def test_only_the_colours_that_were_asked_for_go():
    picture = Picture.from_samples(drawn_on(make_phantom(0).pixels, (255, 0, 0)))
    assert picture.preview_png(Drawings.GREEN) == picture.preview_png() != picture.preview_png(Drawings.ANY)
