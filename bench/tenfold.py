"""HAPT at a multiple of its size: copies with a little noise, under new experiment numbers."""

import re
import shutil
from pathlib import Path

import numpy as np
import polars

from programs import RECIPES, data_folder

SENSORS = ("acc", "gyro")
# Above every experiment's number.
STRIDE = 100


def write_copies(folder: Path, copies: int) -> Path:
    """Returns their recipe. Each copy keeps its person, and so its part of the split."""
    source, random = data_folder() / "hapt" / "RawData", np.random.default_rng(0)
    for path in sorted(source.glob("*_exp*.txt")):
        sensor, experiment, rest = re.split(r"_exp(\d+)", path.name)
        rows = polars.read_csv(path, has_header=False, separator=" ").to_numpy()
        for copy in range(copies):
            polars.DataFrame(rows + random.normal(0, 1e-3, rows.shape)).write_csv(
                folder / f"{sensor}_exp{int(experiment) + STRIDE * copy}{rest}",
                include_header=False,
                separator=" ",
                float_precision=6,
            )
    labels = np.loadtxt(source / "labels.txt", int)
    shifted = [labels + [STRIDE * copy, 0, 0, 0, 0] for copy in range(copies)]
    np.savetxt(folder / "labels.txt", np.concatenate(shifted), "%d")
    recipe = folder / "recipe.toml"
    recipe.write_text(re.sub(r"(?m)^root = .*", "", RECIPES["hapt"].read_text()))
    return recipe


def join_copies(folder: Path) -> list[Path]:
    """Moves the copies end to end into one recording, and returns its files."""
    joined = [folder / f"{sensor}_exp0_user0.txt" for sensor in SENSORS]
    for sensor, path in zip(SENSORS, joined, strict=True):
        parts = sorted(folder.glob(f"{sensor}_exp*.txt"))
        with path.open("wb") as whole:
            for part in parts:
                with part.open("rb") as rows:
                    shutil.copyfileobj(rows, whole)
                part.unlink()
    return joined
