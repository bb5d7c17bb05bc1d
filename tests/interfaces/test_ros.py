"""Live ROS 2 topics, against Cyclone DDS."""

import json
import signal
import struct
import time
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from built import BUILT, MODEL, ROOT, json_lines, narrowed, split, start, states, wait_until
from mcap.reader import make_reader
from ros_peer import Peer
from rosbags.typesys import Stores

ONSET = BUILT / "ros" / "bin" / "onset"
TEXT, ARRAY = "std_msgs/msg/String", "std_msgs/msg/Float64MultiArray"
DISTRIBUTIONS = [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY]
DOMAINS = iter(range(1, 100))


@pytest.fixture(params=DISTRIBUTIONS, ids=["humble", "jazzy"])
def peer(request, monkeypatch):
    domain = next(DOMAINS)
    monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
    if request.param == Stores.ROS2_HUMBLE:
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    return Peer(domain, request.param)


def stamp(message, nanoseconds):
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(nanoseconds, 10**9)
    return message


def matched(writers):
    wait_until(lambda: all(writer.get_matched_subscriptions() for writer in writers))
    # Onset's side of the match may be a moment behind.
    time.sleep(0.5)


def test_published_results_are_those_of_run(peer, model, table, expected):
    kinds = dict(frames=TEXT, events=TEXT, action=TEXT, probabilities=ARRAY, uncertainty=ARRAY)
    readers = {name: peer.reader(f"/car/onset/{name}", kind) for name, kind in kinds.items()}
    readers["diagnostics"] = peer.reader("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
    got = defaultdict(list)

    def has(frames):
        for name, reader in readers.items():
            got[name] += [it for it in reader.take(1000) if it.sample_info.valid_data]
        return min(len(got[name]) for name in kinds if name != "events") >= frames

    with start(ONSET, "run", MODEL, "-", "--ros-out", "/car/onset") as process:
        wait_until(lambda: all(reader.get_matched_publications() for reader in readers.values()))
        time.sleep(1)
        # A subscriber takes whatever a topic's first heartbeat announces for history, and skips
        # what it lacks of that. So the first frame goes alone, and the others a few at a time.
        for first, end in pairwise([0, *range(7, len(table) + 20, 20)]):
            process.stdin.write(table.iloc[first:end].to_csv(header=first == 0))
            process.stdin.flush()
            wait_until(lambda: has(max(1, first // 4)))  # noqa: B023
    frames, events = split(expected)
    wait_until(lambda: has(len(frames)) and got["diagnostics"][-1].status[0].level == 3)

    assert process.returncode == 0
    for name, lines in (("frames", frames), ("events", events)):
        assert json_lines("\n".join(it.data for it in got[name])) == lines
    assert [it.data for it in got["action"]][: len(frames)] == [it[1] for it in states(expected)]
    for frame, *arrays in zip(frames, got["probabilities"], got["uncertainty"], strict=True):
        p, parts = (
            narrowed(dict(zip(json.loads(it.layout.dim[0].label), it.data, strict=True)))
            for it in arrays
        )
        assert p == frame["p"] and parts.items() <= frame.items()
    told = {(it.status[0].level, it.status[0].message) for it in got["diagnostics"]}
    assert told >= {(0, "ok"), (1, "input is unlike the training data"), (2, "speed stale")}


def test_subscribed_samples_reach_the_model_as_they_were_sent(peer, table, expected, tmp_path):
    """The example's profile, on the seconds around the drive's first action."""
    kinds = {
        "/imu": "sensor_msgs/msg/Imu",
        "/odom": "nav_msgs/msg/Odometry",
        "/controls": "std_msgs/msg/Float32MultiArray",
    }
    writers = [peer.writer(topic, kind) for topic, kind in kinds.items()]
    imu, odometry, controls = (peer.blank(kind) for kind in kinds.values())
    first = next(line for line in expected if line["type"] == "start")
    rows = table.loc[first["t"] - 4.01 : first["t"] + 1.99]
    profile, recorded = ROOT / "examples" / "ros" / "vehicle.toml", tmp_path / "run.mcap"
    inputs = [f"ros:{topic}" for topic in kinds]
    options = ["--profile", profile, "--json", "--mcap", recorded]

    with start(ONSET, "run", MODEL, *inputs, *options) as process:
        matched(writers)
        stamps = (time.time_ns() // 10**9 + 1) * 10**9 + 50_000_000 * np.arange(len(rows))
        for at, row in zip(stamps.tolist(), rows.itertuples(), strict=True):
            time.sleep(max(0, at - time.time_ns()) / 1e9)
            imu.angular_velocity.z = np.radians(row.yaw_rate)
            odometry.twist.twist.linear.x = row.speed
            controls.data = [row.accelerator, row.brake, row.steering_angle]
            for writer, message in zip(
                writers, [stamp(imu, at), stamp(odometry, at), controls], strict=True
            ):
                writer.write(message)
        time.sleep(0.4)
        process.send_signal(signal.SIGINT)
        printed, told = process.communicate()

    assert process.returncode == 0, told
    assert first["action"] in [it["action"] for it in json_lines(printed) if it["type"] == "start"]
    got = defaultdict(list)
    with open(recorded, "rb") as file:
        for _, channel, message in make_reader(file).iter_messages():
            got[channel.topic].append((message.log_time, json.loads(message.data).get("value")))
    for name in ("yaw_rate", "speed", "accelerator", "brake", "steering_angle"):
        values = np.float32([value for _, value in got[f"/inputs/{name}"]])
        assert np.array_equal(values, np.float32(rows[name])), name
    # A message that a busy machine delays past its frame counts from the next.
    assert np.mean([at for at, _ in got["/inputs/yaw_rate"]] == stamps) > 0.8


def test_can_frames_are_decoded_by_the_dbc(peer, tmp_path):
    (tmp_path / "car.dbc").write_text(
        'VERSION ""\nNS_ :\nBS_:\nBU_: Car\nBO_ 2147484939 WHEELS: 8 Car\n'
        ' SG_ SPEED : 16|16@1+ (0.5,0) [0|500] "km/h" Vector__XXX\n'
    )
    writer, frame = peer.writer("/can", "can_msgs/msg/Frame"), peer.blank("can_msgs/msg/Frame")
    with start(ONSET, "convert", "ros:/can", "--dbc", tmp_path / "car.dbc") as process:
        matched([writer])
        frame.id, frame.is_extended, frame.dlc = 0x50B, True, 8
        # One burst, far longer than the five messages of ROS's profile.
        for number in range(100):
            frame.data = struct.pack("<HHI", 0, number, 0)
            writer.write(stamp(frame, time.time_ns()))
        rows = [process.stdout.readline().split(",") for _ in range(101)]
        process.send_signal(signal.SIGINT)
    assert [float(row[2]) for row in rows[1:]] == [number / 2 for number in range(100)]


def test_every_type_is_read_as_the_distribution_defines_it(peer):
    """Each message's last number is read right only if all before it are."""
    last = {
        "geometry_msgs/msg/AccelStamped": "accel.angular.z",
        "geometry_msgs/msg/PointStamped": "point.z",
        "geometry_msgs/msg/PoseStamped": "pose.orientation.w",
        "geometry_msgs/msg/TwistStamped": "twist.angular.z",
        "geometry_msgs/msg/TwistWithCovarianceStamped": "twist.twist.angular.z",
        "geometry_msgs/msg/Vector3Stamped": "vector.z",
        "geometry_msgs/msg/WrenchStamped": "wrench.torque.z",
        "sensor_msgs/msg/FluidPressure": "variance",
        "sensor_msgs/msg/Imu": "linear_acceleration.z",
        "sensor_msgs/msg/JointState": "effort[0]",
        "sensor_msgs/msg/Joy": "buttons[0]",
        "sensor_msgs/msg/MagneticField": "magnetic_field.z",
        "sensor_msgs/msg/Temperature": "variance",
        "std_msgs/msg/Float64": "data",
        "std_msgs/msg/Int16MultiArray": "data[0]",
        "std_msgs/msg/UInt8": "data",
    }
    sent = {f"/t{at}.{path}": at + 1 for at, path in enumerate(last.values())}
    writers = [peer.writer(f"/t{at}", kind) for at, kind in enumerate(last)]
    inputs = [f"ros:/t{at}" for at in range(len(last))]
    with start(ONSET, "convert", *inputs, "--signals", ",".join(sent)) as process:
        matched(writers)
        for number, (writer, (kind, path)) in enumerate(zip(writers, last.items(), strict=True), 1):
            message = part = peer.blank(kind)
            *parents, field = path.removesuffix("[0]").split(".")
            for parent in parents:
                part = getattr(part, parent)
            setattr(part, field, [number] if path.endswith("]") else number)
            writer.write(message)
        rows = [process.stdout.readline().split(",") for _ in range(len(last) + 1)]
        process.send_signal(signal.SIGINT)
    assert {row[1]: float(row[2]) for row in rows[1:]} == sent


def test_a_topic_that_cannot_be_read_is_named(peer):
    writer = peer.writer("/camera", "sensor_msgs/msg/Image")
    with start(ONSET, "run", MODEL, "ros:/camera") as process:
        told = process.communicate(timeout=60)[1]
    assert writer and process.returncode == 1
    assert "ros:/camera: its type is" in told and "Image" in told
    with start(ONSET, "run", MODEL, "ros:/9 lives") as process:
        assert "a topic's name is words" in process.communicate(timeout=60)[1]
