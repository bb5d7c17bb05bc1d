"""Runs the job of `onset scan` on a Ray cluster, and writes Parquet.

Every worker must see the bundle, the logs and the output folder at the same paths.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
import ray

from . import Error, Model, Scores
from ._native import rank

if TYPE_CHECKING:
    from ._model import AnyPath

# How often a log is tried again after its worker died. One that cannot be read is not.
RETRIES = 3
# Tasks that are submitted and not done, so that a million logs do not swamp the scheduler.
IN_FLIGHT = 10_000
TEXT, NUMBER, COUNT, FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()
# A column with no value in one log must still have the type that it has in the others.
TYPES = dict(type=TEXT, action=TEXT, reason=TEXT, health=TEXT, abnormal=FLAG)
LOGS = dict(
    log=TEXT, frames=COUNT, unhealthy=COUNT, abnormal=COUNT, warnings=pa.list_(TEXT), error=TEXT
)
MOMENTS = dict(log=TEXT, t=NUMBER, offset=NUMBER, epistemic=NUMBER, abnormal=FLAG, action=TEXT)


@dataclass(frozen=True)
class Report:
    """What a scan did with the folder's logs."""

    scored: int
    known: int
    """Those that an earlier scan into the same folder had scored."""
    failed: dict[str, str]
    """The error of each that could not be scored."""


@dataclass(frozen=True)
class _Job:
    model: Path
    dbc: tuple[str, ...]
    profile: Path | None
    digest: str
    out: Path

    def file(self, folder: str, log: str) -> Path:
        """A log's name may be any text, so its files are named by a hash."""
        suffix = ".json" if folder == "summaries" else ".parquet"
        return self.out / folder / (hashlib.sha256(log.encode()).hexdigest()[:32] + suffix)


def scan(
    model: AnyPath,
    logs: AnyPath,
    out: AnyPath,
    *,
    dbc: Sequence[str] = (),
    profile: AnyPath | None = None,
    per_log: int = 3,
) -> Report:
    """Scores each log under `logs` that `out` lacks, on the cluster that `ray.init` joins."""
    dbcs = tuple(map(_absolute_dbc, map(os.fspath, dbc)))
    vehicle = None if profile is None else Path(profile).absolute()
    loaded = Model(model, dbc=dbcs, profile=vehicle)
    job = _Job(Path(model).absolute(), dbcs, vehicle, loaded.digest, Path(out).absolute())
    found = loaded._find(Path(logs).absolute())
    _claim(job)

    summaries = {name: text for name, _, mark in found if (text := _known(job, name, mark))}
    known = len(summaries)
    failed = _run(job, [log[:2] for log in found if log[0] not in summaries], summaries)

    rows = [json.loads(text) for text in summaries.values()]
    rows += [{"log": name, "error": cause} for name, cause in failed.items()]
    _write_rows(job.out / "logs.parquet", sorted(rows, key=lambda row: row["log"]), LOGS)
    ranked = rank(list(summaries.values()), per_log)
    moments = [{"log": name, **json.loads(moment)} for name, moment in ranked]
    _write_rows(job.out / "moments.parquet", moments, MOMENTS)
    return Report(len(summaries) - known, known, failed)


def _absolute_dbc(dbc: str) -> str:
    bus, equals, path = dbc.partition("=")
    has_bus = equals and "/" not in bus and not os.path.exists(dbc)
    return f"{bus}={os.path.abspath(path)}" if has_bus else os.path.abspath(dbc)


def _claim(job: _Job) -> None:
    """Makes the output folder, unless it holds something else than this job's results."""
    mark = job.out / "onset-scan"
    job.out.mkdir(parents=True, exist_ok=True)
    if not any(job.out.iterdir()):
        mark.write_text(job.digest)
    if not mark.is_file():
        raise Error(f"{job.out}: it holds other files; choose an empty folder")
    if mark.read_text() != job.digest:
        raise Error(f"{job.out}: it holds the results of another model, profile or release")
    for folder in ("frames", "events", "summaries"):
        (job.out / folder).mkdir(exist_ok=True)


def _known(job: _Job, name: str, fingerprint: str) -> str | None:
    """The log's summary, if it has been scored as it is now."""
    if not all(job.file(folder, name).exists() for folder in ("frames", "events", "summaries")):
        return None
    text = job.file("summaries", name).read_text(encoding="utf-8")
    return text if json.loads(text)["fingerprint"] == fingerprint else None


def _run(job: _Job, logs: list[tuple[str, list[Path]]], done: dict[str, str]) -> dict[str, str]:
    """Adds each log's summary to `done`, and returns the errors of those that have none."""
    task = ray.remote(max_retries=RETRIES)(_score)
    running: dict[Any, str] = {}
    failed = {}
    while logs or running:
        while logs and len(running) < IN_FLIGHT:
            name, paths = logs.pop()
            running[task.remote(job, name, paths)] = name
        for ready in ray.wait(list(running), num_returns=min(len(running), 100))[0]:
            name = running.pop(ready)
            try:
                summary = ray.get(ready)
            except ray.exceptions.WorkerCrashedError:
                summary = Error(f"{name}: its worker died {RETRIES + 1} times")
            except ray.exceptions.OutOfMemoryError:
                summary = Error(f"{name}: its worker ran out of memory")
            if isinstance(summary, Error):
                failed[name] = str(summary)
            else:
                done[name] = summary
    return failed


@functools.lru_cache(maxsize=1)
def _load(job: _Job) -> Model:
    model = Model(job.model, dbc=job.dbc, profile=job.profile)
    if model.digest != job.digest:
        raise Error(f"{job.model}: a worker has another model, profile or release of Onset")
    return model


def _score(job: _Job, name: str, paths: list[Path]) -> str | Error:
    """Runs on a worker. What is wrong with the log is returned; anything else ends the scan."""
    model = _load(job)
    try:
        table = model._score_log(name, paths)
    except Error as error:
        return error
    scores = Scores(model.classes, table)
    for folder, columns in (("frames", scores.frames), ("events", scores.events)):
        arrays = {"log": pa.repeat(name, len(columns["t"]))}
        for column, values in columns.items():
            arrays[column] = pa.array(values, TYPES.get(column, NUMBER), from_pandas=True)
        _write(job.file(folder, name), functools.partial(pq.write_table, pa.table(arrays)))
    # Last, since it says that the log is done.
    summary: str = table["summary"]
    _write(job.file("summaries", name), lambda file: file.write(summary.encode()))
    return summary


def _write_rows(path: Path, rows: list[dict[str, Any]], types: dict[str, Any]) -> None:
    _write(path, functools.partial(pq.write_table, pa.Table.from_pylist(rows, pa.schema(types))))


def _write(path: Path, write: Callable[[Any], object]) -> None:
    """Nobody sees half a file. Readers of Parquet folders pass over names that start with a dot."""
    beside = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with beside.open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        beside.replace(path)
    finally:
        beside.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m onset.fleet", description=__doc__)
    parser.add_argument("model", help="the bundle")
    parser.add_argument("logs", help="the folder of logs")
    parser.add_argument("out", help="an empty folder, or that of the scan to resume")
    parser.add_argument("--dbc", action="append", default=[], help="FILE or BUS=FILE")
    parser.add_argument("--profile", help="a vehicle profile")
    parser.add_argument("--per-log", type=int, choices=range(1, 21), default=3, metavar="N")
    try:
        report = scan(**vars(parser.parse_args()))
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
    for cause in report.failed.values():
        print(f"warning: skipped {cause!r}", file=sys.stderr)
    print(f"{report.scored} logs scored, {report.known} known, {len(report.failed)} skipped")
    if report.scored + report.known == 0:
        sys.exit("error: none of the logs could be scored")


if __name__ == "__main__":
    # Workers find a task by its module's name, which `__main__` is not.
    from onset import fleet

    fleet.main()
