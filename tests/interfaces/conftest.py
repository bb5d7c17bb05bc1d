"""The recording that every interface is given, and what `onset run` makes of it."""

import socket

import numpy as np
import onset
import pandas as pd
import pytest
from built import DRIVE, MODEL, ONSET, json_lines, run


def pytest_configure():
    if [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)]:
        pytest.exit("DDS and Ray look for peers, so run these tests through .ci/interfaces")


def _is_up(interface):
    return bool(run("ip", "link", "show", "dev", interface, "up"))


@pytest.fixture(scope="session")
def model():
    return onset.Model(MODEL)


@pytest.fixture(scope="session")
def table(model):
    """The shipped drive, in the model's order of channels, with a cause for each kind of event."""
    drive = pd.read_csv(DRIVE, index_col=0).rename(columns=lambda name: name.split(" (")[0])
    drive = drive[model.channels].astype(float).rename_axis("time")
    drive.loc[40:42, "speed"] = np.nan
    drive.loc[60:60.1, "brake"] = np.inf
    drive.loc[100:104, "yaw_rate"] = np.round(150 * np.sin(7 * drive.loc[100:104].index), 1)
    return drive


@pytest.fixture(scope="session")
def recording(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "drive.csv"
    table.to_csv(path)
    return path


@pytest.fixture(scope="session")
def samples(table):
    """The recording as (seconds, channel, value)."""
    return [(t, name, value) for (t, name), value in table.stack().dropna().items()]


@pytest.fixture(scope="session")
def expected(recording):
    lines = json_lines(run(ONSET, "run", MODEL, recording, "--frames", "--json"))
    assert {line["type"] for line in lines} == {"frame", "start", "end", "health", "abnormal"}
    return lines


@pytest.fixture(scope="session")
def feature_model(tmp_path_factory):
    """A bundle that reads 40 features a frame."""
    path = tmp_path_factory.mktemp("models") / "features.onset"
    run(ONSET, "bench", "--shape", "sensor", "--seconds", 0, "--save", path)
    return path
