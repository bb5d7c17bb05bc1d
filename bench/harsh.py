"""Rewrites Saboor Ahmed's Harsh driving data set as plain CSVs, in its benchmark split.

Its timestamps' microseconds are not zero-padded, so no date format reads them, and its class is in
the file's name.
"""

import csv
import re

from programs import RECIPES, data_folder

CHANNELS = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
PARTS = {0: "test", 3: "test", 1: "validation"}


def seconds(timestamp: str) -> str:
    hour, minute, second, micros = map(int, re.split("[ _]", timestamp)[1].split(":"))
    return f"{3600 * hour + 60 * minute + second}.{micros:06}"


def prepare() -> None:
    recipe = RECIPES["harsh"]
    for position, source in enumerate(sorted((data_folder() / "harsh").glob("*.csv"))):
        target = recipe.parent / PARTS.get(position % 6, "train") / source.name
        target.parent.mkdir(parents=True, exist_ok=True)
        action = source.name.split("_")[1]
        with source.open(newline="") as rows, target.open("w", newline="") as out:
            writer = csv.writer(out)
            writer.writerow(["time (s)", *CHANNELS, "label"])
            for row in csv.DictReader(rows):
                label = action if row["event_class"] == "1" else "background"
                writer.writerow([seconds(row["timestamp"]), *(row[c] for c in CHANNELS), label])
    recipe.touch()
