"""The share of frames that are abnormal or unhealthy, from 3 s after a channel breaks.

Each fault begins a third of the way through a recording and lasts to its end. The recordings take
the channels, and the units, in turn.
"""

import copy
import tempfile
from pathlib import Path

import numpy as np

from programs import fitted, frames, options, table
from recordings import Recording, load

GRACE = 3.0
UNITS = [57.3, 1 / 9.81, 1000.0, 1 / 57.3, 9.81, 3.6, 1 / 3.6]
KINDS = [
    "clean",
    "unit",
    "unit, whole sensor",
    "dead",
    "stuck",
    "swapped axes",
    "swapped, any",
    "sign",
]
TRIALS = 72


def broken(recording: Recording, kind: str, trial: int, onset: float) -> Recording:
    recording = copy.deepcopy(recording)
    channels = [(file, at) for file in recording.tables for at in range(len(file.channels))]
    # In these sets the first six channels are two x/y/z triples.
    position = trial % (6 if kind in ("unit, whole sensor", "swapped axes") else len(channels))
    file, at = channels[position]
    rows, first = file.values[np.searchsorted(file.times, onset) :], at - at % 3
    if kind == "unit, whole sensor":
        rows[:, first : first + 3] *= UNITS[trial % len(UNITS)]
    elif kind.startswith("swapped"):
        axis = position - position % 3 + (position + 1) % 3
        other = (position + 1 + trial // len(channels) % (len(channels) - 1)) % len(channels)
        partner, column = channels[axis if kind == "swapped axes" else other]
        theirs = partner.values[np.searchsorted(partner.times, onset) :]
        mine, my_times, their_times = (
            rows[:, at].copy(),
            file.times[-len(rows) :],
            partner.times[-len(theirs) :],
        )
        rows[:, at] = np.interp(my_times, their_times, theirs[:, column])
        theirs[:, column] = np.interp(their_times, my_times, mine)
    elif kind == "stuck":
        rows[:, at] = rows[0, at]
    elif kind != "clean":
        rows[:, at] *= {"unit": UNITS[trial % len(UNITS)], "dead": 0.0, "sign": -1.0}[kind]
    return recording


def flags(bundle: Path, recording: Recording, start: float) -> list[bool]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{index}.csv" for index in range(len(recording.tables))]
        for path, file in zip(paths, recording.tables, strict=True):
            rows = np.column_stack([file.times, file.values])
            line = ",".join(["%.6f", *["%.7g"] * len(file.channels)]) + "\n"
            path.write_text(
                ",".join(["time", *file.channels]) + "\n" + line * len(rows) % tuple(rows.ravel())
            )
        found = frames(bundle, *paths)
    return [frame["abnormal"] or frame["health"] != "ok" for frame in found if frame["t"] >= start]


def main() -> None:
    chosen, rows = options(__doc__), []
    for name in chosen.sets:
        recordings, shares = load(name, chosen.part), []
        bundles = [fitted(name, seed) for seed in range(chosen.seeds)]
        for kind in KINDS:
            flagged = []
            for trial in range(len(recordings) * len(bundles) if kind == "clean" else TRIALS):
                # Shifting each lap keeps a recording from always meeting the same channel.
                lap, index = divmod(trial, len(recordings))
                recording = recordings[
                    index if kind == "clean" else (index + lap) % len(recordings)
                ]
                times = recording.tables[0].times
                onset = times[len(times) // 3]
                start = times[0] if kind == "clean" else onset + GRACE
                flagged += flags(
                    bundles[lap % len(bundles)], broken(recording, kind, trial, onset), start
                )
            shares.append(f"{100 * np.mean(flagged):.1f}")
        rows.append([name, *shares])
    print(table(["Set", *map(str.capitalize, KINDS)], rows))


if __name__ == "__main__":
    main()
