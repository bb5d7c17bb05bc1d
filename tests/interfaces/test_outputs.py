"""MCAP and Prometheus, through those projects' own readers."""

import json
import re
import socket
from collections import Counter, defaultdict
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import jsonschema
import numpy as np
import pytest
from built import MODEL, ONSET, narrowed, run, split, start, wait_until
from mcap.reader import NonSeekingReader, SeekingReader
from prometheus_client.parser import text_string_to_metric_families


def test_mcap_holds_the_inputs_and_the_results_of_run(recording, samples, expected, tmp_path):
    run(ONSET, "run", MODEL, recording, "--mcap", tmp_path / "run.mcap")
    topics, schemas = defaultdict(list), {}
    with open(tmp_path / "run.mcap", "rb") as file:
        reader = SeekingReader(file, validate_crcs=True)
        for schema, channel, message in reader.iter_messages():
            topics[channel.topic].append((message.log_time, json.loads(message.data)))
            schemas[channel.topic] = json.loads(schema.data)
        summary = reader.get_summary()
        span = dict(starting_at=100 * 10**9, ending_before=101 * 10**9)
        assert len(list(reader.iter_messages(["/onset/frames"], **span))) == 5
        for index in summary.chunk_indexes:
            for channel, offset in index.message_index_offsets.items():
                file.seek(offset)
                record = file.read(11)
                assert (record[0], int.from_bytes(record[9:], "little")) == (7, channel)
    assert summary.statistics.message_count == len(samples) + len(expected)
    assert summary.statistics.chunk_count == len(summary.chunk_indexes) > 1

    results = [
        [narrowed(it) for _, it in topics[f"/onset/{name}"]] for name in ("frames", "events")
    ]
    assert results == split(expected)
    for topic, messages in topics.items():
        for _, message in messages[:50]:
            jsonschema.validate(message, {**schemas[topic], "additionalProperties": False})
    given = defaultdict(list)
    for t, name, value in samples:
        given[name].append(
            (round(t * 1e9), narrowed({"value": value if np.isfinite(value) else None}))
        )
    for name, values in given.items():
        assert [(t, narrowed(it)) for t, it in topics[f"/inputs/{name}"]] == values


def test_a_killed_run_leaves_its_whole_chunks(recording, tmp_path):
    path = tmp_path / "run.mcap"
    with start(ONSET, "run", MODEL, "-", "--mcap", path) as process:
        process.stdin.write(recording.read_text())
        process.stdin.flush()
        wait_until(lambda: path.stat().st_size > 1_000_000)
        process.kill()
    read = 0
    with open(path, "rb") as file, pytest.raises(Exception, match="^$|unpack|length"):
        for _ in NonSeekingReader(file).iter_messages(log_time_order=False):
            read += 1
    assert read > 5000


def test_metrics_add_up_to_the_results_of_run(table, expected):
    # It stops within the outage of the speed, one row after a frame's end.
    until = 41.6
    lines = [line for line in expected if line["t"] <= until]
    frames, _ = split(lines)
    with start(ONSET, "run", MODEL, "-", "--metrics", "0") as process:
        url = re.search(r"http://127.0.0.1:(\d+)/metrics", process.stderr.readline())
        fetch = build_opener(ProxyHandler({})).open
        # A client that says nothing holds up neither detection nor, for long, the next one.
        with socket.create_connection(("127.0.0.1", int(url[1]))):
            process.stdin.write(table.loc[: until + 0.11].to_csv())
            process.stdin.flush()

            def scrape():
                families = text_string_to_metric_families(fetch(url[0]).read().decode())
                samples = [sample for family in families for sample in family.samples]
                found = {(it.name, *it.labels.values()): it.value for it in samples}
                return found["onset_frames_total",] >= len(frames) and found

            found = wait_until(scrape)
        with pytest.raises(HTTPError, match="404"):
            fetch(url[0] + "x")

    assert found["onset_frames_total",] == found["onset_latency_seconds_count",] == len(frames)
    assert found["onset_unhealthy_frames_total",] == sum(it["health"] != "ok" for it in frames) > 0
    assert found["onset_healthy",] == 0
    starts = Counter(line["action"] for line in lines if line["type"] == "start")
    assert starts == +Counter({key[1]: n for key, n in found.items() if "actions" in key[0]})
    p = {key[1]: value for key, value in found.items() if key[0] == "onset_probability"}
    assert narrowed(p) == frames[-1]["p"]
    assert np.float32(found["onset_uncertainty_nats", "epistemic"]) == frames[-1]["epistemic"]
