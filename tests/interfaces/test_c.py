"""The installed C library, through pkg-config and CMake."""

import os
import re
import subprocess

import pytest
from built import BUILT, HERE, MODEL, ROOT, json_lines, run

STRICT = ["-O1", "-g", "-Wall", "-Wextra", "-pedantic", "-Werror"]
VALGRIND = ["valgrind", "--error-exitcode=9", "--leak-check=full"]
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def compiled(compiler, source, prefix, out, static=False):
    found = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", *["--static"] * static, "onset", env=found)
    flags = flags.replace("-lonset", "-l:libonset.a") if static else flags
    run(*compiler.split(), *STRICT, source, "-o", out, *flags.split(), f"-Wl,-rpath,{prefix}/lib")
    return out


def lines(samples):
    return "".join(f"{t} {name} {value}\n" for t, name, value in samples)


@pytest.mark.parametrize("static", [False, True])
def test_c_gives_the_results_of_run(static, samples, expected, tmp_path):
    replay = compiled("cc -std=c99", HERE / "replay.c", BUILT / "c", tmp_path / "replay", static)
    assert json_lines(run(replay, MODEL, input=lines(samples))) == expected


@pytest.mark.parametrize("static", [False, True])
def test_c_gives_them_on_aarch64(static, samples, expected, tmp_path):
    compiler, prefix = "aarch64-linux-gnu-gcc", BUILT / "c-arm64"
    replay = compiled(compiler, HERE / "replay.c", prefix, tmp_path / "replay", static)
    assert json_lines(run(*QEMU, replay, MODEL, input=lines(samples))) == expected


def test_the_examples_are_clean_under_valgrind_and_steps_allocate_nothing(
    samples, expected, tmp_path
):
    run("cmake", "-S", ROOT / "examples" / "c", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={BUILT}/c")
    run("cmake", "--build", tmp_path)

    def checked(program, until):
        given = lines(sample for sample in samples if sample[0] < until)
        command = [*VALGRIND, tmp_path / program, MODEL]
        done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
        return done.stdout.splitlines(), re.search(r"([\d,]+) allocs", done.stderr)[1]

    actions = [line for line in expected if line["type"] in ("start", "end") and line["t"] < 45]
    printed = [f"{line['t']:.1f} {line['type']} {line['action']}" for line in actions]
    (c, allocations), (cpp, _) = checked("detect-c", 45), checked("detect-cpp", 45)
    assert printed and c == cpp and c[: len(printed)] == printed
    # Loading varies by a few, and 225 frames would add at least 225.
    _, at_first = checked("detect-c", 0.1)
    assert int(allocations.replace(",", "")) <= int(at_first.replace(",", "")) + 10


def test_mistakes_are_errors_with_a_message(feature_model, tmp_path):
    misuse = compiled("c++ -std=c++11", HERE / "misuse.cpp", BUILT / "c", tmp_path / "misuse")
    assert run(*VALGRIND, misuse, MODEL, feature_model) == ""
