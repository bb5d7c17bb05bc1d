"""What a careful user would write in place of `onset run --frames --json`, for live.py to time.

    live_peer.py BUNDLE ONNX [DBC] < rows or candump lines

It decodes only the messages that it needs, and leaves out health and events.
"""

import gc
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cantools
import numpy as np

from export import Array, onnx_step
from twin import Twin

# A time in microseconds, and the values that some channels have from then on.
Record = tuple[int, list[tuple[int, float]]]
# firmware-config/vehicles/toyota-rav4.toml: each channel's message, signal and conversion.
RAV4: dict[str, tuple[str, str, Callable[[Any], float]]] = {
    "speed": ("SPEED", "SPEED", lambda kph: kph / 3.6),
    "yaw_rate": ("KINEMATICS", "YAW_RATE", float),
    "steering_angle": ("STEER_ANGLE_SENSOR", "STEER_ANGLE", float),
    "steering_speed": ("STEER_ANGLE_SENSOR", "STEER_RATE", float),
    "accelerator": ("GAS_PEDAL", "GAS_PEDAL", float),
    "brake": ("BRAKE_MODULE", "BRAKE_PRESSURE", lambda raw: 0.0247 * raw),
    "left_signal": ("BLINKERS_STATE", "TURN_SIGNALS", lambda lamps: lamps == 1),
    "right_signal": ("BLINKERS_STATE", "TURN_SIGNALS", lambda lamps: lamps == 2),
}


def rows(channels: list[str]) -> Iterator[Record]:
    header = [cell.split(" ")[0] for cell in next(sys.stdin).strip().split(",")]
    columns = list(enumerate(header.index(name) for name in channels))
    for line in sys.stdin:
        cells = line.split(",")
        yield round(1e6 * float(cells[0])), [(at, float(cells[cell])) for at, cell in columns]


def can_frames(channels: list[str], dbc: str) -> Iterator[Record]:
    database = cantools.database.load_file(dbc, strict=False)
    assert isinstance(database, cantools.database.Database)
    wanted: dict[str, tuple[Any, list[Any]]] = {}
    for at, (name, signal, convert) in enumerate(RAV4[channel] for channel in channels):
        message = database.get_message_by_name(name)
        wanted.setdefault(f"{message.frame_id:03X}", (message, []))[1].append((at, signal, convert))
    for line in sys.stdin:
        stamp, _, frame = line.split()
        if found := wanted.get(frame[:3]):
            values = found[0].decode(bytes.fromhex(frame[4:]), decode_choices=False)
            time = round(1e6 * float(stamp[1:-1]))
            yield time, [(at, convert(values[signal])) for at, signal, convert in found[1]]


def held(records: Iterator[Record], model: dict[str, Any]) -> Iterator[tuple[int, list[Any]]]:
    """Each frame's end, and each of its slots' last values."""
    count = model["framing"]["slots"]
    length = model["framing"]["period_ns"] // 1000 // count
    values, slots, slot = [0.0] * len(model["channels"]), [], None
    for time, changes in records:
        slot = time // length // count * count if slot is None else slot
        while slot < time // length:
            slots.append(values.copy())
            slot += 1
            if len(slots) == count:
                yield slot * length, slots
                slots = []
        for at, value in changes:
            values[at] = value


def extractor(model: dict[str, Any]) -> Callable[[list[Any]], Array]:
    """A frame's statistics in few NumPy calls, each into fixed storage. It knows no triples."""
    slots, scales = model["framing"]["slots"], np.array(model["features"]["scales"], np.float32)
    features = np.ones((1, model["network"]["features"]), np.float32)
    mean, spread, low, high, change, steps, bends = features[0, : 7 * len(scales)].reshape(-1, 7).T
    # One product gives the mean, the change, the deviations and both differences.
    same = np.eye(slots)
    parts = [same - 1 / slots, np.diff(same, 1, 0), np.diff(same, 2, 0)]
    linear = np.vstack([same.mean(0), same[-1] - same[0], *parts]).astype(np.float32)
    sizes = [len(part) for part in parts]
    means = np.repeat(np.eye(3) / sizes, sizes, 1).astype(np.float32)

    def extract(samples: list[Any]) -> Array:
        x = np.array(samples, np.float32) / scales
        np.minimum.reduce(x, out=low)
        np.maximum.reduce(x, out=high)
        y = linear @ x
        mean[:], change[:] = y[:2]
        y = np.abs(y[2:])
        y[:slots] *= y[:slots]
        y = means @ y
        np.sqrt(y[0], out=y[0])
        spread[:], steps[:], bends[:] = np.log(y + 0.003)
        return features

    return extract


def main() -> None:
    twin = Twin(Path(sys.argv[1]))
    model, step = twin.manifest, onnx_step(Path(sys.argv[2]), twin.fresh_history())
    channels, extract = [channel["name"] for channel in model["channels"]], extractor(model)
    records = can_frames(channels, sys.argv[3]) if sys.argv[3:] else rows(channels)
    gc.disable()
    for end, samples in held(records, model):
        alpha = step(extract(samples)).ravel().tolist()
        total = sum(alpha)
        p = {name: share / total for name, share in zip(model["classes"], alpha, strict=True)}
        print(json.dumps({"type": "frame", "t": end / 1e6, "p": p}), flush=True)


if __name__ == "__main__":
    main()
