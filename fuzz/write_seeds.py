"""Writes the binary seeds with other people's libraries. The text seeds are edited in place."""

import io
import shutil
import struct
import tarfile
import tempfile
from pathlib import Path

import asammdf
import can
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

SEEDS = Path(__file__).parent / "seeds"
FRAME = "std_msgs/Header header\nuint32 id\nbool is_rtr\nbool is_extended\nuint8 dlc\nuint8[8] data"


def write_log(path: Path, **options: int) -> None:
    """Frames of seeds/dbc/car.dbc, then a remote frame and an error frame."""
    kinds = [
        {"arbitration_id": 0x100, "data": b"\x48\0\xff\xc0\0\0\0\0"},
        {"arbitration_id": 0x101, "data": b"\1\0"},
        {"arbitration_id": 0x102, "data": bytes(range(12)), "is_fd": True},
        {"arbitration_id": 0x18FEF117, "data": b"\xff\0\x10", "is_extended_id": True},
        {"arbitration_id": 0x100, "is_remote_frame": True},
        {"is_error_frame": True},
    ]
    with can.Logger(path, **options) as logger:
        for at, kind in enumerate(kinds * 2):
            usual = {"timestamp": 1.7e9 + at / 100, "channel": 0, "is_extended_id": False}
            logger(can.Message(**usual | kind))


def write_bag(path: Path, is_packed: bool) -> None:
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(FRAME, "can_msgs/msg/Frame"))
    make = store.types
    header = make["std_msgs/msg/Header"](make["builtin_interfaces/msg/Time"](1, 0), "base")
    messages = {
        "/joints": make["sensor_msgs/msg/JointState"](header, ["a"], *np.ones((3, 2))),
        "/can": make["can_msgs/msg/Frame"](header, 0x100, False, False, 8, np.ones(8, np.uint8)),
    }
    with tempfile.TemporaryDirectory() as folder:
        writer = Writer(Path(folder, "bag"), version=9, storage_plugin=StoragePlugin.MCAP)
        if is_packed:
            writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        with writer:
            for topic, message in messages.items():
                kind = message.__msgtype__
                connection = writer.add_connection(topic, kind, typestore=store)
                for time in [10**9, 11 * 10**8]:
                    writer.write(connection, time, store.serialize_cdr(message, kind))
        shutil.copy(next(Path(folder).glob("bag/*.mcap")), path)


def write_unsorted_mf4(path: Path) -> None:
    """As a logger leaves it: unfinished, with its frames' bytes in records of another group."""
    file = bytearray(b"UnFinMF 4.11    ".ljust(60, b"\0") + b"\4\0\0\0" + bytes(40))

    def block(kind: bytes, links: list[int], fields: bytes = b"") -> int:
        size = 24 + 8 * len(links) + len(fields)
        file.extend(b"##" + kind + struct.pack(f"<4x{2 + len(links)}Q", size, len(links), *links))
        file.extend(fields)
        return len(file) - size

    payloads, channel = block(b"CG", [0, 0], struct.pack("<QQH14x", 2, 0, 1)), 0
    linear = block(b"CC", [], struct.pack("<B23x2d", 1, 0, 0.01))
    for name, role, at in [(b"t", 2, 0), (b"ID", 0, 4), (b"DataBytes", 1, 8)]:
        text = block(b"TX", [], b"CAN_DataFrame." + name + b"\0")
        links = [channel, 0, text, 0, linear if role == 2 else 0, payloads]
        channel = block(b"CN", links, struct.pack("<B3xII", role, at, 32))
    frames = block(b"CG", [payloads, channel], struct.pack("<QQ8xII", 1, 0, 12, 0))
    group = block(b"DG", [0, frames, len(file) + 56], b"\1".ljust(8, b"\0"))
    block(b"DT", [])
    for step in range(3):
        file.extend(struct.pack("<BIII BII", 1, step, 0x100, 0, 2, 4, 72))
    file[64:104] = b"##HD" + struct.pack("<4x4Q", 40, 1, group, 0)
    path.write_bytes(file)


def main() -> None:
    for name in ["drive.log", "drive.asc", "drive.blf"]:
        write_log(SEEDS / "can_log" / name)
    write_log(SEEDS / "can_log/plain.blf", compression_level=0, max_container_size=200)

    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder, "drive.mf4"))
        with asammdf.MDF(Path(folder, "drive.mf4")) as log:
            log.configure(write_fragment_size=300)
            log.save(SEEDS / "mf4/plain.mf4", overwrite=True)
            log.save(SEEDS / "mf4/packed.mf4", overwrite=True, compression=2)
    write_unsorted_mf4(SEEDS / "mf4/unsorted.mf4")

    write_bag(SEEDS / "mcap/plain.mcap", is_packed=False)
    write_bag(SEEDS / "mcap/packed.mcap", is_packed=True)

    rows = np.arange(6).reshape(3, 2)
    np.save(SEEDS / "table/columns.npy", np.asfortranarray(rows, ">f2"))
    np.save(SEEDS / "table/rows.npy", rows.astype("<f4"))
    fields = [("time_ms", "<i8"), ("speed", "<f8")]
    np.save(SEEDS / "table/records.npy", np.array([(0, 1), (50, 2)], fields))

    with tarfile.open(SEEDS / "bundle/archive.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in ["manifest.json", "manifest.sha256"]:
            member = tarfile.TarInfo(name)
            member.size = 2
            archive.addfile(member, io.BytesIO(b"{}"))
        size = archive.offset
    (SEEDS / "bundle/archive.tar").write_bytes((SEEDS / "bundle/archive.tar").read_bytes()[:size])
    header = b'{"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}}'
    tensors = struct.pack("<Q", len(header)) + header + bytes(8)
    (SEEDS / "bundle/weights.safetensors").write_bytes(tensors)


if __name__ == "__main__":
    main()
