"""Times reading and decoding beside python-can with cantools and beside Polars, and its memory.

Times are CPU seconds, the least of several turns. Onset's are of the whole process, which also
loads the DBC and sums each signal up. The peers' leave out their imports and the DBC.
"""

import itertools
import os
import time
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import can
import cantools
import numpy as np

from programs import ROOT, WORK, call, cost, data_folder, table

TURNS = 5
# Each real log, with its DBC and its profile.
CARS = {
    "sports_car/can_sample.log": ("sample_can_spec.dbc", "sports-car.toml"),
    "rav4/rav4_bus0.log": ("toyota_new_mc_pt_fixed.dbc", "toyota-rav4.toml"),
}


def head(path: Path, lines: int) -> Path:
    """A copy of the first lines, which cost next to nothing to read."""
    with path.open("rb") as whole:
        (WORK / "head").write_bytes(b"".join(itertools.islice(whole, lines)))
    return WORK / "head"


def race(paths: list[Path], peer: Callable[[], object], *options: object) -> list[float]:
    """Onset's milliseconds for each of `paths`, and then the peer's."""
    turns = []
    for _ in range(TURNS):
        ours = [cost("onset", "signals", path, *options).cpu_seconds for path in paths]
        began = time.process_time()
        peer()
        turns.append([*ours, time.process_time() - began])
    return [1e3 * min(times) for times in zip(*turns, strict=True)]


def beside(
    name: str, path: Path, start: Path, peer: Callable[[], object], *options: object
) -> list[str]:
    """`start` is a few lines for the same options, whose time is that of starting."""
    whole, starting, theirs = race([path, start], peer, *options)
    times = [f"{figure:.1f}" for figure in (whole, starting, theirs)]
    ratios = [f"{theirs / figure:.1f}×" for figure in (whole, whole - starting)]
    return [name, f"{path.stat().st_size / 1e6:.1f}", *times, *ratios]


def decode(log: Path, messages: dict[int, cantools.database.Message]) -> None:
    for frame in can.LogReader(log):
        if message := messages.get(frame.arbitration_id):
            message.decode(bytes(frame.data), decode_choices=False, allow_truncated=True)


def repeated(log: Path, megabytes: float) -> Path:
    """The log again and again, with its clock running on."""
    path, text = WORK / f"{log.stem}-{megabytes}.log", log.read_text()
    lines = [(int(line[1:11]), line[11:]) for line in text.splitlines(keepends=True)]
    length = lines[-1][0] - lines[0][0] + 1
    with path.open("w") as out:
        for turn in range(round(megabytes * 1e6 / len(text))):
            out.writelines(f"({second + turn * length}{rest}" for second, rest in lines)
    return path


def logs() -> Iterator[list[str]]:
    for name, (dbc_name, profile_name) in CARS.items():
        log = data_folder() / "logs" / name
        dbc, profile = log.with_name(dbc_name), ROOT / "firmware-config/vehicles" / profile_name
        database = cantools.database.load_file(dbc, strict=False)
        assert isinstance(database, cantools.database.Database)
        channels = tomllib.loads(profile.read_text())["channel"].values()
        used = {channel["signal"].split(".")[1] for channel in channels}
        every = {message.frame_id: message for message in database.messages}
        some = {id: message for id, message in every.items() if message.name in used}
        long = repeated(log, 20)
        paths, start = [log, long], head(log, 20)
        for ending in [".asc", ".blf"]:
            paths.append(long.with_suffix(ending))
            with can.Logger(paths[-1]) as logger:
                for frame in can.LogReader(long):
                    logger(frame)
        for path in paths:
            title = f"{log.parent.name}, `{path.suffix}`"
            row = beside(title, path, start, partial(decode, path, every), "--dbc", dbc)
            options = ["--dbc", dbc, "--profile", profile]
            ours, theirs = race([path], partial(decode, path, some), *options)
            yield [*row, f"{theirs / ours:.1f}×"]


def tables() -> Iterator[list[str]]:
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars

    if not (WORK / "long").exists():
        call("onset-train", "simulate", WORK / "long", "--drives", 1, "--minutes", 600, "--seed", 9)
    wide, rows = WORK / "wide.csv", np.random.default_rng(0).normal(size=(40_000, 100))
    rows[:, 0] = np.arange(len(rows)) / 100
    header = ",".join(["time", *(f"c{column}" for column in range(1, 100))])
    np.savetxt(wide, rows, "%.6f", ",", header=header, comments="")
    real = [data_folder() / "logs/sports_car/accessport_sample.csv"]
    real.append(max((data_folder() / "borealtc").glob("*/imu_*.csv"), key=os.path.getsize))
    titles = ["A car logger's", "BorealTC's IMU, with 17 digits", "A simulated drive", "Random"]
    for title, path in zip(titles, [*real, *(WORK / "long").glob("*.csv"), wide], strict=True):
        # Told the types, since it guesses them from too few rows.
        types = polars.read_csv(path, infer_schema_length=None).schema
        peer = partial(polars.read_csv, path, schema=types)
        yield beside(f"{title}, {len(types)} columns", path, head(path, 4), peer)


def memory() -> Iterator[list[str]]:
    name, (dbc, profile) = next(iter(CARS.items()))
    log = data_folder() / "logs" / name
    options = [
        "--dbc",
        log.with_name(dbc),
        "--profile",
        ROOT / "firmware-config/vehicles" / profile,
    ]
    for megabytes in [10, 1000]:
        path = repeated(log, megabytes)
        commands: list[list[object]] = [
            ["run", ROOT / "models/driving.onset"],
            ["signals"],
            ["convert"],
        ]
        yield [
            str(megabytes),
            *(f"{cost('onset', *command, path, *options).megabytes:.1f}" for command in commands),
        ]
        path.unlink()


def sections() -> dict[str, str]:
    WORK.mkdir(parents=True, exist_ok=True)
    figures = ["MB", "Onset, ms", "Of that, to start", "Peer, ms", "Ratio", "Once started"]
    header = ["Log", *figures, "Ratio for a profile's signals"]
    peaks = ["Log, MB", "`run`, MB", "`signals`, MB", "`convert`, MB"]
    return {
        "Reading CSV": table(["CSV", *figures], list(tables())),
        "Reading CAN logs": table(header, list(logs())),
        "Memory while reading": table(peaks, list(memory())),
    }
