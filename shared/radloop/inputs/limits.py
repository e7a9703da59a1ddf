"""Bounds on input, checked before anything large is allocated."""

from radloop.inputs.errors import Unreadable

MAX_PIXELS = 64_000_000
MAX_SIDE = 20_000
MAX_SLICES = 4000
MAX_VOXELS = 2500 * 512 * 512
MAX_FILE_BYTES = 2**30
MOST_MASK_VALUES = 8  # enough for a number for each lobe
ASPECT_TOLERANCE = 0.02  # between an image and a copy that a mask or box was drawn on
MAX_SEQUENCE_DEPTH = 32
MAX_TABLE_BYTES = 256 * 2**20
MAX_TABLE_ROWS = 2_000_000
MAX_TABLE_COLUMNS = 1000


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise Unreadable("The image has no width or no height.")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise Unreadable(
            f"The image is too large: {width:,} x {height:,} pixels, over the limit of "
            f"{MAX_PIXELS:,} in all and {MAX_SIDE:,} a side."
        )
