"""The installed wheel."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onset
import pandas as pd
import polars
import pyarrow
import pytest
from built import BUILT, DRIVE, MODEL, ONSET, ROOT, json_lines, narrowed, of_tables, run, split

FIELDS = "type t action p total aleatoric epistemic abnormal health confidence reason".split()


def fields(result):
    values = {name: getattr(result, name, None) for name in FIELDS}
    return narrowed({name: value for name, value in values.items() if value is not None})


def tables(scores):
    return of_tables(pd.DataFrame(scores.frames), pd.DataFrame(scores.events))


def test_pushed_samples_give_the_results_of_run(model, samples, expected):
    detector = onset.Detector(model)
    results = [result for sample in samples for result in detector.push(*sample)]
    results += detector.finish()
    assert [fields(result) for result in results] == expected
    assert json_lines("\n".join(result.json() for result in results)) == expected


def test_pushed_rows_give_them_again_after_finish(model, table, expected):
    detector = onset.Detector(model)
    rows = table.astype(object).where(table.notna(), None)
    for kind in (list, tuple):
        pushed = [detector.push_row(t, kind(row)) for t, *row in rows.itertuples()]
        assert [fields(it) for some in [*pushed, detector.finish()] for it in some] == expected


def test_arrays_tables_and_files_give_them(model, table, recording, expected):
    shuffled = table[table.columns[::-1]].rename(columns={"yaw_rate": "Yaw Rate"}).assign(note="x")
    for scores in (
        model.score(table.index, table.to_numpy()),
        model.score(table.index, np.ascontiguousarray(table, np.float32)),
        model.score(pd.to_timedelta(np.round(table.index * 1000), "ms"), shuffled),
        model.score_file(recording),
    ):
        assert tables(scores) == split(expected)


def test_dates_give_the_same_frames_however_they_are_written(model, table):
    plain, start = model.score(table.index, table).probabilities, 1_800_000_000
    dates = pd.to_datetime(np.round(table.index * 1000).astype(int) + start * 1000, unit="ms")
    zoned = pd.Series(dates.tz_localize("UTC").tz_convert("Asia/Tokyo"))
    for t in (table.index + start, dates, zoned):
        scores = model.score(t, table)
        assert np.array_equal(scores.probabilities, plain)
        assert scores.frames["t"][0] == start + model.period


def test_units_in_names_are_converted(model, table):
    in_kmh = table.assign(speed=table.speed * 3.6).rename(columns={"speed": "speed (km/h)"})
    found, plain = (model.score(table.index, it).probabilities for it in (in_kmh, table))
    assert np.allclose(found, plain, atol=1e-4)


def test_other_libraries_tables_are_read_by_name(model, table):
    turned, plain = table[table.columns[::-1]], model.score(table.index, table).probabilities
    columns = {name: turned[name].to_numpy() for name in turned}
    for other in (
        polars.DataFrame(columns),
        pyarrow.table(columns),
        turned.to_records(index=False),
    ):
        assert np.array_equal(model.score(table.index, other).probabilities, plain)


def test_features_give_the_results_of_run(feature_model, tmp_path):
    model, features = onset.Model(feature_model), np.random.default_rng(0).normal(size=(50, 40))
    np.save(tmp_path / "f.npy", features.astype(np.float32))
    lines = json_lines(run(ONSET, "run", feature_model, tmp_path / "f.npy", "--frames", "--json"))
    assert tables(model.score_features(features)) == split(lines)
    detector = onset.Detector(model)
    pushed = [detector.push_features((at + 1) / 5, row) for at, row in enumerate(features)]
    assert [fields(it) for some in [*pushed, detector.finish()] for it in some] == lines
    with pytest.raises(onset.Error, match="reads 40 features, not 39"):
        model.score_features(features[:, 1:])


def test_silence_and_gaps_show_in_health(model):
    detector = onset.Detector(model)
    detector.push_row(0, [0.0] * len(model.channels))
    assert "speed stale" in detector.tick(2)[-1].health
    assert detector.gap()[0].health == "no data"


def test_other_threads_run_while_a_table_is_scored(model, table):
    t, values = np.arange(20 * len(table)) / 20, np.tile(table, (20, 1))
    columns, go, order = list(enumerate(values.T)), threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and order.append("other"))
    interval = sys.getswitchinterval()
    # Now a thread gets the GIL only if its holder gives it up.
    sys.setswitchinterval(100)
    try:
        other.start()
        go.set()
        model._score_columns(t, columns)
        order.append("scored")
    finally:
        sys.setswitchinterval(interval)
    assert order == ["other", "scored"]


def test_threads_share_a_model(model, recording, expected):
    with ThreadPoolExecutor(3) as pool:
        assert [tables(it) for it in pool.map(model.score_file, [recording] * 3)] == [
            split(expected)
        ] * 3


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda m, d: onset.Model("absent.onset"), "absent.onset: No such file"),
        (lambda m, d: onset.Model(DRIVE), "not a bundle"),
        (lambda m, d: m.score_file("absent.csv"), "absent.csv"),
        (lambda m, d: m.score_file("-"), "not a stored file"),
        (lambda m, d: m.score(d.index, d.drop(columns="speed")), 'missing the channels ."speed"'),
        (lambda m, d: m.score(d.index, d.rename(columns={"speed": "speed (deg)"})), "convert"),
        (lambda m, d: m.score(d.index, d.assign(speed="fast")), "'speed' is not numbers"),
        (lambda m, d: m.score(d.index[1:], d), "times for"),
        (lambda m, d: m.score(d.index * np.nan, d), "not a time"),
        (lambda m, d: m.score(np.full(len(d), "NaT", "M8[s]"), d), "row 0 has no valid time"),
        (lambda m, d: m.score(d.index, d.to_numpy()[:, 1:]), "columns; the model reads"),
        (lambda m, d: m.score_features(d), "not features"),
        (lambda m, d: onset.Detector(m).push(0, "sped", 1), "no channel 'sped'"),
        (lambda m, d: onset.Detector(m).push(0, -1, 1), "no channel -1"),
        (lambda m, d: onset.Detector(m).push(1.8e18, 0, 1), "not a time in seconds"),
        (lambda m, d: onset.Detector(m).push_row(0, [1, 2]), "for each of"),
    ],
)
def test_mistakes_are_named(mistake, words, model, table):
    with pytest.raises(onset.Error, match=words):
        mistake(model, table)


def test_the_wheel_works_on_python_3_8_with_numpy_alone(recording, expected, tmp_path):
    script = """if True:
        import sys, numpy as np, onset
        assert sys.version_info[:2] == (3, 8)
        model, rows = onset.Model(sys.argv[1]), np.genfromtxt(sys.argv[2], delimiter=",")[1:]
        whole, file = model.score(rows[:, 0], rows[:, 1:]), model.score_file(sys.argv[2])
        assert np.array_equal(whole.probabilities, file.probabilities)
        detector = onset.Detector(model)
        pushed = [detector.push_row(t, [v if v == v else None for v in row]) for t, *row in rows]
        print("\\n".join(it.json() for some in pushed + [detector.finish()] for it in some))
    """
    python = BUILT / "python-3.8" / "bin" / "python"
    assert json_lines(run(python, "-I", "-c", script, MODEL, recording, cwd=tmp_path)) == expected


def test_the_example_prints_the_starts_of_run():
    printed = run(sys.executable, ROOT / "examples" / "python" / "detect.py", MODEL, DRIVE)
    lines = json_lines(run(ONSET, "run", MODEL, DRIVE, "--json"))
    starts = [f"{it['t']:.1f} start {it['action']}" for it in lines if it["type"] == "start"]
    assert starts and printed.splitlines()[-len(starts) :] == starts
