"""Read handwritten digits with a small CNN: one awaited call for each picture, all in flight at once."""

import asyncio
import time
from pathlib import Path

import numpy as np
import uvloop
from sklearn.datasets import load_digits

import aio_armnn as ann

MODEL = Path(__file__).with_name("digits.onnx")  # made by train_digits.py
SHOWN = 8


def samples(held_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Pictures (count, 1, 8, 8) from 0 to 1, and their digits. Every fourth is held out from training."""
    digits = load_digits()
    chosen = (np.arange(len(digits.target)) % 4 == 0) == held_out
    return (digits.images[chosen, None] / 16).astype(np.float32), digits.target[chosen]


def draw(pictures: np.ndarray) -> None:
    shades = np.array(list(" .:+#"))[np.rint(pictures[:, 0] * 4).astype(int)]
    for row in shades.swapaxes(0, 1):
        print("  ".join(map("".join, row)))


async def main() -> None:
    pictures, digits = samples(held_out=True)
    model = await ann.load(MODEL)

    async def read(picture: np.ndarray) -> int:
        outputs = await model.execute(picture[None])
        return int(outputs["scores"].argmax())

    start = time.perf_counter()
    answers = await asyncio.gather(*map(read, pictures))
    seconds = time.perf_counter() - start

    draw(pictures[:SHOWN])
    print("  ".join(f"{f'is {answer}':^8}" for answer in answers[:SHOWN]))
    right = np.sum(answers == digits)
    backends = ", ".join(sorted({record.backend for record in model.placement}))
    print(f"\nAccuracy: {right / len(digits):.1%} ({right} of {len(digits)} pictures unseen in training)")
    print(f"Rate: {len(digits) / seconds:,.0f} calls a second, on {backends}")


if __name__ == "__main__":
    uvloop.run(main())
