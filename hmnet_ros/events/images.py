"""Decodes image messages, live or recorded."""

from __future__ import annotations

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rosbags.image.image import ENCODINGMAP, convert_color

from hmnet_ros.errors import MessageError, reraise
from hmnet_ros.events.messages import (
    IMAGE,
    MAX_MESSAGE_BYTES,
    Header,
    Message,
    deserialise,
    header_of,
)

_GENERIC_ENCODINGS = {"8UC1": "mono8", "8UC3": "bgr8"}


def decode_image(message: Message) -> tuple[Header, NDArray[np.uint8]]:
    """A raw or compressed image as 8-bit grey (H, W) or RGB (H, W, 3).

    Raises:
        MessageError: If the encoding is unknown or disagrees with the data.
    """
    image = deserialise(message)
    try:
        pixels = _raw(image) if message.type == IMAGE else _compressed(image)
    except cv2.error as error:
        raise MessageError(f"OpenCV cannot decode an image: {error.err}") from error
    return header_of(image), np.ascontiguousarray(pixels)


def _raw(image: Any) -> NDArray[Any]:
    encoding = _GENERIC_ENCODINGS.get(image.encoding, image.encoding)
    if encoding not in ENCODINGMAP or encoding.startswith("nv"):
        raise MessageError(
            f"the image encoding {encoding[:40]!r} is not mono, rgb, bgr, bayer or yuv422"
        )
    bits, _, _, channels = ENCODINGMAP[encoding]
    size = bits // 8
    row = image.width * channels * size
    if not 0 < row <= image.step or not 0 < image.height * image.step == len(image.data):
        raise MessageError(
            f"a {image.width}x{image.height} {encoding} image cannot have "
            f"a step of {image.step} and {len(image.data)} bytes"
        )
    # Keep the high byte of 16 bits. rosbags-image would ignore the step, and wrap 256 to 0.
    high_byte = 0 if image.is_bigendian else size - 1
    pixels = image.data.reshape(image.height, -1)[:, :row]
    if size > 1:
        pixels = cv2.extractChannel(pixels.reshape(image.height, -1, size), high_byte)
    if encoding.startswith("mono"):
        return np.asarray(pixels)
    return convert_color(
        pixels.reshape(image.height, -1, channels), encoding.replace("16", "8"), "rgb8"
    )


def _compressed(image: Any) -> NDArray[Any]:
    from PIL import Image

    what = f"a compressed image in the format {image.format[:40]!r}"
    # Pillow reads the size without unpacking, unlike OpenCV. Each of its formats has its own error.
    with reraise(MessageError, f"{what} is damaged, or far too large", Exception, cause=False):
        width, height = Image.open(io.BytesIO(image.data)).size
    if 3 * width * height > MAX_MESSAGE_BYTES:
        raise MessageError(f"{what} unpacks to {width}x{height}, past the limit of 64 MiB")
    pixels = cv2.imdecode(image.data, cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise MessageError(f"{what} is damaged")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
