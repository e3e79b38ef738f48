"""The one image decoder, so that labels, training and cabinets agree on rotation and depth."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from vendsight.core.arrays import Image, Size
from vendsight.core.errors import InputError

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 120_000_000
_open_header = PIL.Image.open  # Ultralytics later swaps this for one that installs packages

getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # silent, as failures are reported here; OpenCV 5 moved the call


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def size_of(image: Image) -> Size:
    return image.shape[1], image.shape[0]


def decode_image(data: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Image:
    """8-bit BGR, turned upright by its EXIF tag. The size is checked before any pixel is decoded."""
    too_large = InputError(f"{name}: the image has more than {max_pixels:,} pixels")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            width, height = _open_header(io.BytesIO(data)).size
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError):
        raise InputError(f"{name}: not an image, or a damaged one") from None
    if width * height > max_pixels:
        raise too_large
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise InputError(f"{name}: the image is truncated or damaged")
    return image


def read_image(path: Path) -> Image:
    try:
        return decode_image(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def encode_jpeg(image: Image, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()


def write_jpeg(path: Path, image: Image) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_jpeg(image, 95))
