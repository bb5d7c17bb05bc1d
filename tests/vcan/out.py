"""Prepares what tests/vcan/out plays, and decodes its frames with cantools and `onset dbc`."""

import hashlib
import json
import math
import subprocess
import sys
from pathlib import Path

import cantools

ROOT = Path(__file__).resolve().parents[2]
SPEED, YAW_RATE = 4, 8
SERVICE = """
inputs = ["can:can0"]
dbc = ["car.dbc"]
profile = "car.toml"
store = "store"
events = "events.sock"
status = "status.sock"

[output]
can = "served:0x6A0"
metrics = "9464"
"""


def prepare(folder):
    """The shipped drive's first 40 seconds, with an outage and an unfamiliar stretch."""
    header, *rows = (ROOT / "models/simulated-drive.csv").read_text().splitlines()[:801]
    rows = [row.split(",") for row in rows]
    for row in rows[560:600]:
        row[SPEED] = ""
    for row in rows[680:720]:
        row[YAW_RATE] = f"{150 * math.sin(7 * float(row[0])):.1f}"
    (folder / "out.csv").write_text("\n".join([header, *map(",".join, rows), ""]))
    (folder / "service.toml").write_text(SERVICE)


def crc(data):
    """CRC-8/SAE-J1850, by long division."""
    rest = (int.from_bytes(data, "big") << 8) ^ (0xFF << 8 * len(data))
    while rest > 0xFF:
        rest ^= 0x11D << rest.bit_length() - 9
    return rest ^ 0xFF


def states(lines):
    """Each frame, with the open action and abnormality once its events are in."""
    found = []
    for line in lines:
        if line["type"] == "frame":
            found.append([line, *(found[-1][1:] if found else ["background", False])])
        elif line["type"] == "abnormal":
            found[-1][2] = line["abnormal"]
        elif "action" in line:
            found[-1][1] = line["action"] if line["type"] == "start" else "background"
    return found


def check(folder, console):
    def onset(arguments):
        return subprocess.check_output(
            [ROOT / "target/release/onset", *arguments.split()], cwd=folder
        )

    def part(name):
        lines = console.read_text(errors="replace").splitlines()
        return [line.split(" ", 1)[1] for line in lines if line.startswith(f"out-{name} ")]

    (folder / "onset.dbc").write_bytes(onset("dbc driving.onset 0x6A0"))
    database = cantools.database.load_file(folder / "onset.dbc", strict=True)
    printed = onset("run driving.onset out.csv --frames --json")
    expected = states(map(json.loads, printed.splitlines()))
    heard = [line.split()[1:3] for line in part("bus")]
    frames = [frame.split("#") for bus, frame in heard if bus == "free"]
    sent = [database.decode_message(int(id, 16), bytes.fromhex(data)) for id, data in frames]

    assert part("free") == [] and len(sent) - len(expected) in (1, 2), (part("free"), len(sent))
    for count, (signals, (_, data)) in enumerate(zip(sent, frames, strict=True)):
        assert (signals["Counter"], signals["Checksum"]) == (
            count % 16,
            crc(bytes.fromhex(data)[:7]),
        )
    # The end of the input may change the last frame's state.
    for signals, (frame, action, abnormal) in zip(sent, expected[:-1], strict=False):
        health = frame["health"].split()[-1]
        assert (signals["Action"], signals["Health"], signals["Abnormal"]) == (
            action,
            health,
            abnormal,
        )
        assert abs(signals["Confidence"] - frame["p"][action] * (health == "ok")) < 0.00201
        assert abs(signals["Uncertainty"] - frame["total"]) < 0.0101
        assert abs(signals["Epistemic"] - frame["epistemic"]) < 0.000051
    assert (sent[-1]["Action"], sent[-1]["Health"]) == ("background", "stopped")
    for name in ("Action", "Health", "Abnormal"):
        assert len({str(signals[name]) for signals in sent[:-1]}) > 1, f"{name} never changes"

    for name, cause in [("full", "the transmit queue is full"), ("idle", "Network is down")]:
        told, summary, digest = part(name)
        assert cause in told and "CAN frames could not be sent" in summary, part(name)
        assert digest.split()[0] == hashlib.md5(printed).hexdigest(), "detection was disturbed"
    assert "another node sends" in part("taken")[0]
    assert [frame for bus, frame in heard if bus == "taken"] == ["6A0#00"]
    assert "--realtime" in part("refused")[0]
    served = [bytes.fromhex(frame[4:]) for bus, frame in heard if bus == "served"]
    healths = [database.decode_message(0x6A0, data)["Health"] for data in served]
    assert "ok" in healths and healths[-1] == "stopped", healths
    assert 0 < int(part("metrics")[0].split()[1]) < len(served)
    print(f"cantools decoded {len(sent)} frames as the results of onset run.")


if __name__ == "__main__":
    {"prepare": prepare, "check": check}[sys.argv[1]](*map(Path, sys.argv[2:]))
