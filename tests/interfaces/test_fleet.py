"""`onset scan`, and the same job on a local Ray cluster."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import onset
import pandas as pd
import pytest
import ray
from built import MODEL, ONSET, of_tables, run, split, wait_until
from onset import fleet

LOGS = 40


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Ray keeps a token in the home folder.
    os.environ["HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    options = dict(include_dashboard=False, object_store_memory=100 << 20)
    context = ray.init("local", num_cpus=2, _node_ip_address="127.0.0.1", **options)
    yield context.address_info["address"]
    ray.shutdown()


@pytest.fixture
def logs(recording, table, tmp_path):
    (tmp_path / "logs" / "van=1").mkdir(parents=True)
    shutil.copy(recording, tmp_path / "logs" / "van=1")
    for number in range(1, LOGS):
        table.loc[number:].to_csv(tmp_path / "logs" / f"{number}.csv")
    (tmp_path / "logs" / "bad.csv").write_text("time (s),x\n0,1\n1,2\n")
    return tmp_path / "logs"


def killer(logs):
    """A function that waits until a worker of this cluster has a log open, and kills it."""
    workers = ray.get([ray.remote(lambda: os.getpid()).remote() for _ in range(8)])

    def is_reading(worker):
        try:
            return any(str(logs) in os.readlink(it) for it in os.scandir(f"/proc/{worker}/fd"))
        except FileNotFoundError:
            return False

    return lambda: os.kill(wait_until(lambda: next(filter(is_reading, workers), 0)), signal.SIGKILL)


def test_ray_survives_a_killed_worker_and_agrees_with_scan(cluster, logs, expected, tmp_path):
    out, kill = tmp_path / "out", killer(logs)
    with ThreadPoolExecutor(1) as pool:
        scan = pool.submit(fleet.scan, MODEL, logs, out)
        kill()
        assert not scan.done()
        report = scan.result()
    assert (report.scored, report.known, list(report.failed)) == (LOGS, 0, ["bad.csv"])

    frames, events = pd.read_parquet(out / "frames"), pd.read_parquet(out / "events")
    own = [it[it.log == "van=1/drive.csv"].drop(columns="log") for it in (frames, events)]
    assert of_tables(*own) == split(expected)
    summaries = pd.read_parquet(out / "logs.parquet").set_index("log")
    assert frames.groupby("log").size().to_dict() == summaries.frames.dropna().to_dict()
    assert "missing the channels" in summaries.error["bad.csv"]

    printed = run(ONSET, "scan", MODEL, logs, "--json", "--top", 1000, cwd=tmp_path)
    moments = pd.read_parquet(out / "moments.parquet").assign(type="moment").to_dict("records")
    assert moments == [json.loads(line) for line in printed.splitlines()]

    # From the command line it resumes, and scores a changed log again without doubling it.
    shutil.copy(logs / "30.csv", logs / "1.csv")
    joined = {**os.environ, "RAY_ADDRESS": cluster}
    printed = run(sys.executable, "-m", "onset.fleet", MODEL, logs, out, env=joined)
    assert f"1 logs scored, {LOGS - 1} known, 1 skipped" in printed
    sizes = pd.read_parquet(out / "frames").groupby("log").size()
    assert sizes["1.csv"] == sizes["30.csv"]


def test_a_folder_of_other_files_or_results_is_refused(cluster, recording, tmp_path):
    (tmp_path / "profile.toml").write_text("[channel.speed]\nscale = 2\n")
    with pytest.raises(onset.Error, match="holds other files"):
        fleet.scan(MODEL, recording.parent, tmp_path)
    assert fleet.scan(MODEL, recording.parent, tmp_path / "out").scored == 1
    with pytest.raises(onset.Error, match="another model, profile"):
        fleet.scan(MODEL, recording.parent, tmp_path / "out", profile=tmp_path / "profile.toml")
