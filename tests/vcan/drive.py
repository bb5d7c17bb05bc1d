"""Prepares what tests/vcan/init plays, and checks what it printed.

The drive is the sports car's log if that is under $ONSET_DATA, and otherwise a simulated one.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The seconds at which the link goes down, and the controller bus-off. Both are between actions.
BREAKS = [14, 30]
SIMULATED = {"accelerator": 1, "steering_angle": 2, "speed": 4, "brake": 5, "yaw_rate": 8}


def simulate(folder):
    rows = [
        row.split(",") for row in (ROOT / "models/simulated-drive.csv").read_text().splitlines()[1:]
    ]
    signals = "".join(
        f'BO_ {at} M{at}: 4 X\n SG_ {name} : 0|32@1- (0.01,0) [0|0] "" X\n'
        for name, at in SIMULATED.items()
    )
    (folder / "car.dbc").write_text("BU_: X\n" + signals)
    (folder / "car.toml").write_text("")
    frame = "({:.6f}) can0 {:03X}#{}\n".format
    return [
        frame(1e9 + float(row[0]), at, struct.pack("<i", round(100 * float(row[at]))).hex())
        for row in rows[:800]
        for at in SIMULATED.values()
    ]


def prepare(folder):
    real = Path(os.environ.get("ONSET_DATA", "")) / "logs/sports_car"
    if real.is_dir():
        lines = (real / "can_sample.log").read_text().splitlines(keepends=True)
        shutil.copy(real / "sample_can_spec.dbc", folder / "car.dbc")
        shutil.copy(ROOT / "firmware-config/vehicles/sports-car.toml", folder / "car.toml")
    else:
        print("The sports car's log is not under $ONSET_DATA, so a simulated drive is played.")
        lines = simulate(folder)
    times = [float(line[1 : line.index(")")]) for line in lines]
    for name, start, end in zip(
        ["before", "between", "after"], [0, *BREAKS], [*BREAKS, 1e9], strict=True
    ):
        (folder / f"{name}.log").write_text(
            "".join(
                line
                for line, time in zip(lines, times, strict=True)
                if start <= time - times[0] < end
            )
        )
    (folder / "fd.dbc").write_text(
        'BU_: X\nBO_ 209 FD: 64 X\n SG_ Last : 504|8@1+ (1,0) [0|0] "" X\n'
    )
    shutil.copy(ROOT / "models/driving.onset", folder)


def check(folder, console):
    printed = console.read_text(errors="replace").splitlines()
    print(*(line for line in printed if not line.startswith("out-bus")), sep="\n")
    part = {
        name: [line.split(" ", 1)[1] for line in printed if line.startswith(name + " ")]
        for name in ["events", "log", "values", "sent"]
    }
    command = ["run", "driving.onset", "before.log", "between.log", "after.log", "--json"]
    command += ["--dbc", "car.dbc", "--profile", "car.toml"]
    replayed = subprocess.run(
        [ROOT / "target/release/onset", *command],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    live, replayed = (
        [json.loads(line) for line in lines]
        for lines in [part["events"], replayed.stdout.splitlines()]
    )

    # Live frames end at other instants of the drive, so a start that is in doubt may come or not.
    ours, theirs = ([e for e in events if e["type"] == "start"] for events in [live, replayed])
    sure = [start for start in theirs if start["confidence"] >= 0.9]
    assert {start["action"] for start in ours if start["confidence"] >= 0.9} <= {
        start["action"] for start in theirs
    }
    offset = (
        next(start["t"] for start in ours if start["action"] == sure[0]["action"]) - sure[0]["t"]
    )
    for start in sure:
        # The breaks delay the rest by a second or two, and the wall clock's step by nothing.
        delays = [
            own["t"] - offset - start["t"] for own in ours if own["action"] == start["action"]
        ]
        assert any(-1 < delay < 10 for delay in delays), start
    assert "stale" in [event["health"] for event in live if event["type"] == "health"][-1]
    for cause, count in [("Network is down", 1), ("bus-off", 1), ("skipped 1 error frames", 1)]:
        assert sum(cause in line for line in part["log"]) == count, cause
    played = sum(
        len((folder / f"{name}.log").read_text().splitlines())
        for name in ["before", "between", "after"]
    )
    assert part["sent"] == [str(played + 1)], "something else wrote to the bus"
    assert [line.split(",")[1:3] for line in part["values"][1:]] == [["Last", "42"]]
    print("The live run gave the log's events.")


if __name__ == "__main__":
    {"prepare": prepare, "check": check}[sys.argv[1]](*map(Path, sys.argv[2:]))
