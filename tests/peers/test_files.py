"""Bags, arrays and spreadsheets as their own libraries write them."""

import json
import shutil

import numpy as np
import openpyxl
import pytest
from conftest import ROOT, decoded, onset
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

DRIVING, DRIVE = ROOT / "models/driving.onset", ROOT / "models/simulated-drive.csv"
FRAME = """std_msgs/Header header
uint32 id
bool is_rtr
bool is_extended
bool is_error
uint8 dlc
uint8[8] data"""


def write_bag(folder, is_packed=False, count=300, lags=(30,)):
    """Joint states, then the CAN frames of the same time, recorded `lags` ms after their stamps."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(FRAME, "can_msgs/msg/Frame"))
    make = store.types
    writer = Writer(folder, version=9, storage_plugin=StoragePlugin.MCAP)
    if is_packed:
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        for topic, kind in [
            ("/joints", "sensor_msgs/msg/JointState"),
            ("/can_rx", "can_msgs/msg/Frame"),
        ]:
            connection = writer.add_connection(topic, kind, typestore=store)
            for step in range(count):
                header = make["std_msgs/msg/Header"](
                    make["builtin_interfaces/msg/Time"](step // 100, step % 100 * 10**7),
                    "x" * (step % 7),
                )
                if topic == "/joints":
                    message = make[kind](
                        header,
                        ["left", "right"],
                        np.zeros(0),
                        np.array([step, -step], float),
                        np.zeros(999),
                    )
                else:
                    message = make[kind](
                        header,
                        0x123,
                        False,
                        True,
                        False,
                        2,
                        np.array([step % 256, 1] + [0] * 6, np.uint8),
                    )
                logged = step * 10**7 + lags[step % len(lags)] * 10**6
                writer.write(connection, logged, store.serialize_cdr(message, kind))
    (folder.parent / "bus.dbc").write_text(
        'BU_: X\nBO_ 2147483939 M: 2 X\n SG_ S : 0|16@1+ (1,0) [0|0] "" X\n'
    )
    return "--dbc", folder.parent / "bus.dbc"


@pytest.mark.parametrize("is_packed", [False, True])
def test_fields_by_path_and_can_frames(is_packed, tmp_path):
    found, _ = decoded(tmp_path / "bag", *write_bag(tmp_path / "bag", is_packed))
    assert found.keys() == {"/joints.velocity[0]", "/joints.velocity[1]", "/can_rx.M.S"}
    assert found["/joints.velocity[1]"] == [(step / 100, -step) for step in range(300)]
    assert found["/can_rx.M.S"] == [(step / 100, 256 + step % 256) for step in range(300)]


@pytest.mark.parametrize("lags", [(497, 503), (503, 497)])
def test_a_lag_near_the_limit_moves_no_sample(lags, tmp_path):
    found, _ = decoded(tmp_path / "bag", *write_bag(tmp_path / "bag", lags=lags))
    assert [value for _, value in found["/joints.velocity[0]"]] == list(range(300))


def test_a_cut_bag(tmp_path):
    dbc = write_bag(tmp_path / "bag")
    data = next((tmp_path / "bag").glob("*.mcap")).read_bytes()
    (tmp_path / "cut.mcap").write_bytes(data[: len(data) // 2])
    found, warnings = decoded(tmp_path / "cut.mcap", *dbc)
    values = found["/joints.velocity[0]"]
    assert (
        len(values) > 140
        and values == [(step / 100, step) for step in range(len(values))]
        and "cut off" in warnings
    )


def test_a_real_imu(logs):
    with AnyReader([logs / "ros/jackal_mcap"]) as reader:
        imu = [
            reader.deserialize(data, topic.msgtype)
            for topic, _, data in reader.messages()
            if topic.topic == "/imu/data"
        ]
    found, _ = decoded(logs / "ros/jackal_mcap")
    for field in ["angular_velocity", "linear_acceleration"]:
        for axis in "xyz":
            expected = [getattr(getattr(message, field), axis) for message in imu]
            np.testing.assert_allclose(
                np.array(found[f"/imu/data.{field}.{axis}"])[:, 1], expected, rtol=1e-14
            )


def test_an_array_runs_as_its_csv_does(tmp_path):
    names = DRIVE.read_text().splitlines()[0].split(",")[:-1]
    rows = np.loadtxt(DRIVE, delimiter=",", skiprows=1, usecols=range(len(names)))
    (tmp_path / "car.toml").write_text(f"[[files]]\ncolumns = {json.dumps(names)}")
    expected = onset("run", DRIVING, DRIVE, "--frames").stdout
    for array in [
        rows,
        np.asfortranarray(rows),
        rows.astype(">f8"),
        np.rec.fromarrays(rows.T, names=names),
    ]:
        np.save(tmp_path / "drive.npy", array)
        profile = [] if array.dtype.names else ["--profile", tmp_path / "car.toml"]
        assert (
            onset("run", DRIVING, tmp_path / "drive.npy", "--frames", *profile).stdout == expected
        )


def test_an_arrays_times_are_dates_or_fine_enough(tmp_path):
    dates = np.datetime64("2026-03-01T10:00:00", "ms") + np.arange(0, 150, 50)
    np.save(tmp_path / "a.npy", np.rec.fromarrays([dates, [1, 2, 3]], names=["time", "x"]))
    expected = [(1772359200.0, 1), (1772359200.05, 2), (1772359200.1, 3)]
    assert decoded(tmp_path / "a.npy")[0] == {"x": expected}
    np.save(tmp_path / "a.npy", np.array(expected, [("time (s)", "f4"), ("x", "f4")]))
    with pytest.raises(AssertionError, match="save it as float64"):
        decoded(tmp_path / "a.npy")


def test_labels_in_a_workbook(tmp_path):
    rows = [("Recording", "Start", "End", "Label"), ("drive", 16.5, 24, "left_turn")]
    (tmp_path / "drive.csv").write_text(
        "".join(line.rsplit(",", 1)[0] + "\n" for line in DRIVE.read_text().splitlines())
    )
    other = shutil.copytree(tmp_path, tmp_path.with_name(tmp_path.name + "_csv"))
    (other / "labels.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    workbook = openpyxl.Workbook()
    for row in [("Labels of the first drive",), (), *rows]:
        workbook.active.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    scores = [
        json.loads(onset("eval", DRIVING, folder, "--json", program="onset-train").stdout)
        for folder in [tmp_path, other]
    ]
    assert scores[0] == scores[1] and scores[0]["events"]["recall"] == 1
