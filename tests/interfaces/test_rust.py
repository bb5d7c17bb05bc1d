"""The library's example, and the program as `cargo install` gives it."""

import shutil

import pytest
from built import BUILT, MODEL, ONSET, json_lines, run


def test_the_example_gives_the_results_of_run(recording, expected):
    assert json_lines(run(ONSET.parent / "examples" / "detect", MODEL, recording)) == expected


@pytest.mark.parametrize("root", ["git", "ros"])
def test_an_installed_program_runs_outside_the_checkout(root, recording, expected, tmp_path):
    for path in (BUILT / root / "bin" / "onset", MODEL, recording):
        shutil.copy(path, tmp_path)
    printed = run("./onset", "run", MODEL.name, recording.name, "--frames", "--json", cwd=tmp_path)
    assert json_lines(printed) == expected
