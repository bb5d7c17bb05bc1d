"""Frames a second from decoding to event, with the small backbone on every picture.

It needs ffmpeg, and the clips under $ONSET_DATA/falls.
"""

import os
import subprocess
import time

from falls import FOLDER, gather, recipe
from programs import ROOT, call, frames, table

RATE = 30
SIZES = ["342x256", "1280x720", "1920x1080"]


def cpu_seconds() -> float:
    """Of the programs that have ended, with their own children."""
    return os.times().children_user + os.times().children_system


def sections() -> dict[str, str]:
    """Builds the programs with video, and then without, as the other benchmarks need them."""
    build = ["cargo", "build", "--quiet", "--release", "--workspace"]
    subprocess.run([*build, "--features=onset-cli/video,onset-train/video"], cwd=ROOT, check=True)
    try:
        return {"Video": frame_rates()}
    finally:
        subprocess.run(build, cwd=ROOT, check=True)


def frame_rates() -> str:
    gather()
    bundle, rows = FOLDER / "speed.onset", []
    data = recipe("timm/resnet18.a1_in1k")
    data.write_text(data.read_text() + '[[files]]\npattern = "p4_Fall_{clip}.mp4"\n')
    call("onset-train", "fit", data, "--out", bundle, "--fps", RATE, "--steps", 5)
    for size in SIZES:
        video = FOLDER / f"{size}.mp4"
        command = ["ffmpeg", "-v", "error", "-y", "-i", str(FOLDER / "clips" / "p2_Fall_12.mp4")]
        command += ["-s", size, "-r", str(RATE), "-preset", "veryfast", str(video)]
        subprocess.run(command, check=True)
        before = cpu_seconds(), time.monotonic()
        count = len(frames(bundle, video))
        cpu, wall = cpu_seconds() - before[0], time.monotonic() - before[1]
        rows.append([size, str(count), f"{1000 * cpu / count:.1f} ms", f"{count / wall:.1f}"])
    return table(["H.264", "Frames", "CPU time a frame", "Frames a second"], rows)
