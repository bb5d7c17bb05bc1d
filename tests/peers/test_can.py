"""Decoding agrees with cantools, and the logs of python-can and asammdf give their frames."""

import collections
import random
import re
import time

import asammdf
import can
import cantools
import numpy as np
import pytest
from conftest import decoded, onset

DBC = """VERSION ""
BU_: ECU
BO_ 256 PLAIN: 8 ECU
 SG_ Intel : 3|13@1- (0.1,-5) [0|0] "°C" ECU
 SG_ Motorola : 21|35@0+ (2,0) [0|0] "" ECU
BO_ 2147484161 SWITCHED: 8 ECU
 SG_ Outer M : 0|1@1+ (1,0) [0|0] "" ECU
 SG_ Inner m1M : 1|2@1+ (1,0) [0|0] "" ECU
 SG_ Left m0 : 8|8@1+ (1,0) [0|0] "" ECU
 SG_ Right m1 : 8|8@1- (1,0) [0|0] "" ECU
 SG_ Rest m0 : 16|8@1- (1,0) [0|0] "" ECU
BO_ 258 LONG: 24 ECU
 SG_ Single : 7|32@0- (1,0) [0|0] "" ECU
 SG_ Double : 128|64@1- (1,0) [0|0] "" ECU
SIG_VALTYPE_ 258 Single : 1;
SIG_VALTYPE_ 258 Double : 2;
SG_MUL_VAL_ 2147484161 Inner Outer 1-1;
SG_MUL_VAL_ 2147484161 Left Outer 0-0;
SG_MUL_VAL_ 2147484161 Right Inner 1-1, 3-3;
SG_MUL_VAL_ 2147484161 Rest Inner 0-0, 2-2;
"""


def by_cantools(database, frames):
    signals = collections.defaultdict(list)
    messages = {
        (message.frame_id, message.is_extended_frame): message for message in database.messages
    }
    for frame in frames:
        message = messages.get((frame.arbitration_id, frame.is_extended_id))
        if message and not frame.is_remote_frame and not frame.is_error_frame:
            for name, value in message.decode(
                frame.data, decode_choices=False, allow_truncated=True
            ).items():
                signals[f"{message.name}.{name}"].append((frame.timestamp, value))
    return signals


def assert_same(found, expected):
    found = {re.sub(r"^\w+\.|@\w+", "", name): values for name, values in found.items()}
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        ours, theirs = np.array(found[name]), np.array(values, dtype=float)
        np.testing.assert_allclose(ours[:, 1], theirs[:, 1], rtol=1e-12, atol=0, err_msg=name)
        np.testing.assert_allclose(
            np.diff(ours[:, 0]), np.diff(theirs[:, 0]), atol=2e-6, err_msg=name
        )


def random_frames(database, each=200):
    """Frames of each message that cantools decodes, some of small bytes so that switches hit."""
    generator, frames = random.Random(0), []
    for message in [message for message in database.messages if message.length <= 64] * each:
        top = generator.choice([2, 4, 32, 256, 256])
        data = bytes(generator.randrange(top) for _ in range(message.length))
        try:
            message.decode(data, decode_choices=False)
        except (cantools.database.DecodeError, ValueError):
            continue
        frame = can.Message(
            timestamp=1.7e9 + len(frames) / 1000,
            arbitration_id=message.frame_id,
            data=data,
            channel=0,
        )
        frame.is_extended_id, frame.is_fd = message.is_extended_frame, len(data) > 8
        frames.append(frame)
    return frames


def write(path, frames):
    with can.Logger(path) as logger:
        for frame in frames:
            logger(frame)
    return path


@pytest.fixture
def own(tmp_path):
    """The DBC above, and frames of it with a remote frame and an error frame among them."""
    path = tmp_path / "own.dbc"
    path.write_bytes(DBC.encode("cp1252"))
    database = cantools.database.load_file(path, strict=False)
    frames = random_frames(database, 4000)
    for at, kind in [(10, "is_remote_frame"), (20, "is_error_frame")]:
        frames.insert(
            at,
            can.Message(
                timestamp=frames[at].timestamp,
                arbitration_id=256,
                is_extended_id=False,
                channel=0,
                **{kind: True},
            ),
        )
    return path, database, frames


@pytest.mark.parametrize("ending", ["log", "asc", "blf", "mf4"])
def test_each_format_that_python_can_writes(ending, own, tmp_path):
    dbc, database, frames = own
    found, warnings = decoded(write(tmp_path / f"drive.{ending}", frames), "--dbc", dbc)
    assert_same(found, by_cantools(database, frames))
    assert "skipped 1 error frames and 1 remote frames" in warnings


@pytest.mark.parametrize("compression", [1, 2])
def test_compressed_mf4(compression, own, tmp_path):
    dbc, database, frames = own
    with asammdf.MDF(write(tmp_path / "drive.mf4", frames)) as plain:
        plain.configure(write_fragment_size=100_000)
        plain.save(tmp_path / "packed.mf4", compression=compression)
    assert_same(decoded(tmp_path / "packed.mf4", "--dbc", dbc)[0], by_cantools(database, frames))


@pytest.mark.parametrize("ending", ["log", "blf", "mf4"])
def test_each_bus_keeps_its_number_also_in_a_draft(ending, tmp_path):
    dbc, log = tmp_path / "bus.dbc", tmp_path / f"buses.{ending}"
    dbc.write_text('BU_: X\nBO_ 1 M: 1 X\n SG_ S : 0|8@1+ (1,0) [0|0] "" X\n')
    with can.Logger(log) as logger:
        for at, bus in enumerate([1, 2, 0] * 3):
            frame = {"arbitration_id": 1, "is_extended_id": False, "data": [bus]}
            logger(can.Message(timestamp=time.time() + at / 10, channel=f"can{bus}", **frame))
    (tmp_path / "car.toml").write_text(onset("signals", log, f"--dbc=can1={dbc}", "--draft").stdout)
    for options in [("--dbc", f"can1={dbc}"), ("--profile", tmp_path / "car.toml")]:
        (values,) = decoded(log, *options)[0].values()
        assert [value for _, value in values] == [1, 1, 1]


def assert_cuts_give_the_start(path, dbc, tmp_path):
    whole, data, counts = decoded(path, "--dbc", dbc)[0], path.read_bytes(), []
    for share in [0.31, 0.62, 0.93]:
        (tmp_path / "cut").write_bytes(data[: int(share * len(data)) | 1])
        part, warnings = decoded(tmp_path / "cut", "--dbc", dbc)
        assert "cut off" in warnings
        for name, values in part.items():
            np.testing.assert_array_equal(values, whole[name][: len(values)])
        counts.append(sum(map(len, part.values())) / sum(map(len, whole.values())) / share)
    assert min(counts) > 0.85


@pytest.mark.parametrize("ending", ["asc", "blf"])
def test_a_cut_log(ending, own, tmp_path):
    assert_cuts_give_the_start(write(tmp_path / f"drive.{ending}", own[2]), own[0], tmp_path)


def test_every_dbc_of_cantools(logs, tmp_path):
    checked = 0
    for path in sorted((logs / "dbc").glob("*.dbc")):
        try:
            database = cantools.database.load_file(path, strict=False)
        except cantools.database.UnsupportedDatabaseFormatError:
            continue
        frames = random_frames(database)
        if expected := by_cantools(database, frames):
            print(path.name)
            assert_same(decoded(write(tmp_path / "random.log", frames), "--dbc", path)[0], expected)
            checked += 1
    assert checked > 60


@pytest.mark.parametrize(
    "log, ours, theirs",
    [("sports_car/can_sample.log", "sample_can_spec", "sample_can_spec")]
    + [
        (f"rav4/rav4_bus0.{ending}", "toyota_new_mc_pt_generated", "toyota_new_mc_pt_fixed")
        for ending in ["log", "asc", "blf"]
    ],
)
def test_every_signal_of_the_real_logs(log, ours, theirs, logs):
    log = logs / log
    database = cantools.database.load_file(log.with_name(f"{theirs}.dbc"), strict=False)
    assert_same(
        decoded(log, "--dbc", log.with_name(f"{ours}.dbc"))[0],
        by_cantools(database, can.LogReader(log)),
    )


def test_a_loggers_unfinished_mf4(logs, tmp_path):
    log, dbc = logs / "j1939/00000001.MF4", tmp_path / "more.dbc"
    # Its own two signals never move, so every byte of its busiest groups is compared too.
    (tmp_path / log.name).write_bytes(log.read_bytes())
    with asammdf.MDF(tmp_path / log.name) as recording:
        at = max(
            range(len(recording.groups)),
            key=lambda at: recording.groups[at].channel_group.cycles_nr,
        )
        ids, data = (recording.get(f"CAN_DataFrame.{part}", at) for part in ["ID", "DataBytes"])
    frames = [
        can.Message(timestamp=time, arbitration_id=int(id), data=bytes(row))
        for time, id, row in zip(ids.timestamps, ids.samples, data.samples, strict=True)
    ]
    busiest = [id for id, _ in collections.Counter(ids.samples.tolist()).most_common(8)]
    halves = "".join(f' SG_ H{half} : {32 * half}|32@1+ (1,0) [0|0] "" X\n' for half in range(2))
    dbc.write_text(
        'VERSION ""\nBU_: X\n'
        + "".join(f"BO_ {id | 1 << 31} M{id}: 8 X\n{halves}" for id in busiest)
    )
    assert_same(
        decoded(log, "--dbc", dbc)[0], by_cantools(cantools.database.load_file(dbc), frames)
    )
    assert_cuts_give_the_start(log, dbc, tmp_path)
    assert (
        len(decoded(log, "--dbc", next(log.parent.glob("*.dbc")))[0]["can0.EEC1@00.EngineSpeed"])
        == 3993
    )
