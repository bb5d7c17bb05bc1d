"""The benchmark sets' recordings and labels, read without Onset so that they can check it."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import harsh
from programs import RECIPES, data_folder

Array = NDArray[np.float64]
HAPT_PEOPLE = {"test": {2, 4, 9, 10, 12, 13, 18, 20, 24}, "validation": {1, 11, 21, 27}}
HAPT_CLASSES = [
    "background", "walking", "upstairs", "downstairs", "sitting", "standing", "lying",
    "stand_to_sit", "sit_to_stand", "sit_to_lie", "lie_to_sit", "stand_to_lie", "lie_to_stand",
]  # fmt: skip
BOREALTC_POSITIONS = {"test": (0, 3), "validation": (4,)}


@dataclass
class Table:
    """One file's samples."""

    path: Path
    channels: list[str]
    times: Array
    values: Array


@dataclass
class Recording:
    tables: list[Table]
    labels: NDArray[np.str_]  # one for each row of the first table

    def labels_of_frames(self, ends: list[float]) -> NDArray[np.str_]:
        """A frame takes the label of its last sample."""
        rows = np.searchsorted(self.tables[0].times, np.array(ends) - 1e-7) - 1
        return np.asarray(self.labels[rows], np.str_)


def hapt(part: str) -> Iterator[Recording]:
    folder = data_folder() / "hapt" / "RawData"
    sheet = np.loadtxt(folder / "labels.txt", dtype=int)
    for experiment, person in np.unique(sheet[:, :2], axis=0):
        if person not in HAPT_PEOPLE[part]:
            continue
        tables = []
        for sensor in ("acc", "gyro"):
            path = folder / f"{sensor}_exp{experiment:02}_user{person:02}.txt"
            values = np.loadtxt(path)
            tables.append(
                Table(
                    path,
                    [f"{sensor}_{axis}" for axis in "xyz"],
                    np.arange(len(values)) / 50,
                    values,
                )
            )
        classes = np.zeros(len(tables[0].times), int)
        for *_, action, first, last in sheet[sheet[:, 0] == experiment]:
            classes[first - 1 : last] = action
        yield Recording(tables, np.array(HAPT_CLASSES)[classes])


def read_csv(path: Path, columns: int | None = None) -> Table:
    with path.open(newline="") as file:
        header, *rows = (row[:columns] for row in csv.reader(file))
    values = np.array(rows, float)
    return Table(path, header[1:], values[:, 0], values[:, 1:])


def borealtc(part: str) -> Iterator[Recording]:
    for terrain in sorted(path for path in (data_folder() / "borealtc").iterdir() if path.is_dir()):
        pairs = [
            (imu, imu.with_name(imu.name.replace("imu", "pro")))
            for imu in sorted(terrain.glob("imu_*"))
        ]
        for position, paths in enumerate(pair for pair in pairs if pair[1].exists()):
            if position % 6 in BOREALTC_POSITIONS[part]:
                tables = [read_csv(path) for path in paths]
                yield Recording(tables, np.full(len(tables[0].times), terrain.name.lower()))


def harsh_driving(part: str) -> Iterator[Recording]:
    harsh.prepare()
    for path in sorted((RECIPES["harsh"].parent / part).glob("*.csv")):
        labels = np.loadtxt(path, str, delimiter=",", skiprows=1, usecols=-1)
        yield Recording([read_csv(path, -1)], labels)


def load(name: str, part: str) -> list[Recording]:
    return list({"hapt": hapt, "borealtc": borealtc, "harsh": harsh_driving}[name](part))
