"""Real pictures as model inputs, and the labels of the answers."""

import numpy as np
from PIL import Image

from tests.data import shared

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


def photo(name, size, mode="RGB"):
    """The whole picture, such as "photo_cat.png", resized to uint8 (1, size, size, channels)."""
    with Image.open(shared(f"inputs/{name}")) as image:
        pixels = np.array(image.convert(mode).resize((size, size), Image.Resampling.BILINEAR))
    return pixels.reshape(1, size, size, -1)


def signed(pixels):
    return (pixels.astype(np.int16) - 128).astype(np.int8)


def imagenet_normalized(pixels):
    """As PyTorch models want them: float32 and channels-first."""
    real = (pixels.astype(np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return np.ascontiguousarray(real.transpose(0, 3, 1, 2))


def labels(name):
    return shared(f"inputs/labels_{name}.txt").read_text().splitlines()


def imagenet_label(scores):
    """The best of 1,000 scores, or of 1,001 with "background" first."""
    return labels("imagenet_1001")[-scores.size :][int(scores.argmax())].split(",")[0]
