"""PNG, JPEG, TIFF and BMP."""

from io import BytesIO
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, TiffImagePlugin

from radloop.imaging.depth import to_16_bits
from radloop.imaging.radiograph.picture import has_colour
from radloop.inputs.errors import Unreadable
from radloop.inputs.limits import check_size

Image.MAX_IMAGE_PIXELS = None  # `check_size` has the limit, and a better message


def read_raster(data: bytes) -> NDArray[Any]:
    """Upright samples at their own depth: (rows, columns) or (rows, columns, 3), uint8 or uint16."""
    try:
        with Image.open(BytesIO(data), formats=("PNG", "JPEG", "TIFF", "BMP")) as image:
            check_size(*image.size)
            # A camera's JPEG may carry a thumbnail as a second frame.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise Unreadable("The file has several pages or frames. Save each image as its own file.")
            samples = _deep_colour(data) if _is_deep_colour(image, data) else _samples(image)
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # decoders raise all sorts on damaged input
        raise Unreadable("The image file is damaged or cut off.") from error
    if samples.ndim == 3 and not has_colour(samples):
        samples = samples[..., 0]
    return np.ascontiguousarray(samples)


def _samples(image: Image.Image) -> NDArray[Any]:
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
    white_is_zero = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        samples = np.asarray(image).astype(np.uint16)
        return ~samples if white_is_zero else samples  # Pillow inverts only 8-bit TIFFs itself
    if image.mode in ("I", "F"):
        return to_16_bits(np.asarray(image))
    if image.has_transparency_data:
        # Shown over black, so that nothing which was invisible to the sender is kept.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("L" if image.mode in ("L", "1") else "RGB"))


def _is_deep_colour(image: Image.Image, data: bytes) -> bool:
    """Pillow would keep only the top 8 of these 16 bits."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.mode.startswith("RGB") and 16 in image.tag_v2[TiffImagePlugin.BITSPERSAMPLE]
    return image.format == "PNG" and data[24] == 16 and image.mode != "I;16"


def _deep_colour(data: bytes) -> NDArray[Any]:
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if samples is None:
        raise ValueError("OpenCV could not decode the file")
    return samples[..., ::-1]
