"""Pictures for a model to look at, in a size and a format that every provider takes."""

import base64
import io
import math
import os
from pathlib import Path

from braidwork.core.messages import ImagePart

FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
MAX_SIDE = 2000
"""In pixels: Anthropic's limit for a request that has many images."""
MAX_BYTES = 3_750_000
"""That is 5 MB in base64."""
PATCH, LEAST_TOKENS = 28, 400
"""Claude counts a token for each square of 28 pixels. Others charge a minimum for an image."""


class Image:
    """A PNG, JPEG, GIF or WebP picture, from a path or from its bytes.

    It is decoded at once: in a conversation, a damaged one would fail every later request.
    """

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        name = "The data" if isinstance(source, bytes) else os.fspath(source)
        if name.startswith(("http://", "https://", "data:")):
            raise ValueError("An image cannot be a URL. Download it, and pass its bytes.")
        self._part = _fit(source if isinstance(source, bytes) else Path(name).read_bytes(), name)

    def __repr__(self) -> str:
        return label(self._part)


def part_of(image: Image) -> ImagePart:
    return image._part


def image_of(part: ImagePart) -> Image:
    return Image(base64.b64decode(part["data"]))


def label(image: ImagePart) -> str:
    """What stands for an image in text."""
    return f"[image, {image['width']}x{image['height']}]"


def data_url(image: ImagePart) -> str:
    return f"data:{image['media_type']};base64,{image['data']}"


def image_tokens(image: ImagePart) -> int:
    """An estimate."""
    return max(math.ceil(image["width"] / PATCH) * math.ceil(image["height"] / PATCH), LEAST_TOKENS)


def _fit(data: bytes, name: str) -> ImagePart:
    from PIL import Image as pillow  # here, since most programs have no images
    from PIL import ImageOps

    try:
        picture: pillow.Image = pillow.open(io.BytesIO(data), formats=FORMATS)
        picture.load()
    except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
        cause = f"{name} is not a whole PNG, JPEG, GIF or WebP image, or has too many pixels."
        raise ValueError(f"{cause} Save it again in one of those formats.") from error
    kind = "jpeg" if picture.format == "MPO" else str(picture.format).lower()  # as phones write
    side = MAX_SIDE
    while max(picture.size) > MAX_SIDE or len(data) > MAX_BYTES:
        if picture.mode == "I;16":  # `convert` would clip its values, and not scale them
            picture = picture.point(lambda value: value / 256)
        picture = ImageOps.exif_transpose(picture).convert("RGB" if kind == "jpeg" else "RGBA")
        picture.thumbnail((side, side))
        picture.save(smaller := io.BytesIO(), kind)
        data, side = smaller.getvalue(), side * 3 // 4
    return ImagePart(
        type="image",
        media_type=f"image/{kind}",
        data=base64.b64encode(data).decode(),
        width=picture.width,
        height=picture.height,
    )
