"""Image files: finding them, and making some where the user has none."""

import random
from pathlib import Path

from PIL import Image

from kernscope._files import drafted

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}
GENERATED_COUNT, GENERATED_CLASSES = 64, 8
# A common size among ImageNet's photographs.
GENERATED_SIZE = (500, 375)


def find_images(folder: Path) -> list[Path]:
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in paths if path.is_file() and not path.name.startswith("."))


def generate_jpegs(folder: Path, seed: int) -> None:
    """Smoothed noise, which is about as large as a photograph and as slow to decode."""
    width, height = (side // 3 for side in GENERATED_SIZE)
    for index in range(GENERATED_COUNT):
        path = folder / f"class{index % GENERATED_CLASSES}" / f"{index}.jpg"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            noise = Image.frombytes(
                "RGB", (width, height), random.Random(f"{seed} {index}").randbytes(width * height * 3)
            )
            with drafted(path) as draft:
                noise.resize(GENERATED_SIZE, Image.Resampling.BICUBIC).save(draft, quality=90)
