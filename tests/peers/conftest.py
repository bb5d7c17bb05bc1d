"""What the tests against other people's libraries share. They run the release build of `onset`."""

import collections
import csv
import io
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def logs():
    folder = Path(os.environ.get("ONSET_DATA", "")) / "logs"
    if not folder.is_dir():
        pytest.skip("the real logs are not under $ONSET_DATA")
    return folder


def onset(*arguments, program="onset"):
    done = subprocess.run(
        [ROOT / "target/release" / program, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def decoded(*arguments):
    """Each signal's times and values, by its whole name, and the warnings."""
    done = onset("convert", "--long", *arguments)
    signals = collections.defaultdict(list)
    for time, name, value, _ in list(csv.reader(io.StringIO(done.stdout)))[1:]:
        signals[name].append((float(time), float(value)))
    return dict(signals), done.stderr
