"""Whole commands on a small and a large input, to show what each feature adds and how it grows."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from programs import ROOT, Cost, call, cost, scratch, table

MODEL = ROOT / "models" / "driving.onset"
TURNS = 3
# No model was trained or tuned on this seed's drives.
SEED = 2027
MINUTES = [2, 600]
FRAMES = [100, 10_000]

Command = Callable[[Path], list[object]]


def on_drive(*options: object) -> Command:
    return lambda folder: ["onset", "run", MODEL, folder / "drives/drive.csv", *options]


# Whatever a command makes goes to `out`, which is emptied before each turn.
ON_DRIVES: dict[str, Command] = {
    "`run`": on_drive(),
    "`run --frames --json`": on_drive("--frames", "--json"),
    "`run --explain`": on_drive("--explain"),
    "`run --label-studio`": on_drive("--label-studio", "drive.csv"),
    "`run --metrics`": on_drive("--metrics", 0),
    "`run --mcap`": lambda at: on_drive("--mcap", at / "out/run.mcap")(at),
    "`scan`": lambda at: ["onset", "scan", MODEL, at / "drives", "--journal", at / "out/journal"],
    "`signals`": lambda at: ["onset", "signals", at / "drives/drive.csv"],
    "`convert`": lambda at: ["onset", "convert", at / "drives/drive.csv"],
    "`onset-train eval`": lambda at: ["onset-train", "eval", MODEL, at / "drives"],
    "`onset-train eval --report`": lambda at: [
        *("onset-train", "eval", MODEL, at / "drives", "--report", at / "out/report.html")
    ],
}
ON_BUNDLES: dict[str, Command] = {
    "`inspect`": lambda at: ["onset", "inspect", at / "model.onset"],
    "`onset-train sign`": lambda at: sign(at, at / "out/signed.onset"),
    "`verify`": lambda at: ["onset", "verify", at / "signed.onset", "--config", at / "onset.toml"],
    "`install`": lambda at: [
        *("onset", "install", at / "signed.onset", "--config", at / "onset.toml")
    ],
}


def sign(folder: Path, out: Path) -> list[object]:
    stamp = ["--key", folder / "fleet.key", "--name", "bench", "--release", 1]
    return ["onset-train", "sign", folder / "model.onset", *stamp, "--out", out]


def least(command: list[object], folder: Path) -> Cost:
    def turn() -> Cost:
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out").mkdir()
        return cost(*command)

    return min((turn() for _ in range(TURNS)), key=lambda spent: spent.seconds)


def cells(costs: list[Cost]) -> list[str]:
    return [
        f"{figure:,.0f}" for spent in costs for figure in (1e3 * spent.seconds, spent.megabytes)
    ]


def timings(commands: dict[str, Command], folders: dict[str, Path]) -> str:
    header = ["Command", *(f"{size}, {unit}" for size in folders for unit in ("ms", "MB"))]
    rows = [
        [name, *cells([least(command(folder), folder) for folder in folders.values()])]
        for name, command in commands.items()
    ]
    return table(header, rows)


def drive(folder: Path, minutes: int) -> Path:
    options = ["--drives", 1, "--minutes", minutes, "--seed", SEED]
    call("onset-train", "simulate", folder / "drives", *options)
    next((folder / "drives").glob("*.csv")).rename(folder / "drives/drive.csv")
    return folder


def wide_model(folder: Path) -> Path:
    """A barely trained bundle for the simulator's channels, with a very wide network."""
    call("onset-train", "simulate", folder, "--drives", 4, "--minutes", 2, "--seed", SEED)
    (folder / "recipe.toml").write_text("[training]\nwidth = 768\nteachers = 1\n")
    call("onset-train", "fit", folder / "recipe.toml", "--out", folder / "wide.onset", "--steps", 1)
    return folder / "wide.onset"


def board(folder: Path, model: Path) -> Path:
    """A folder with a bundle, a signed copy, and the config of a board that trusts it."""
    folder.mkdir()
    shutil.copy(model, folder / "model.onset")
    call("onset-train", "keygen", folder / "fleet")
    call(*sign(folder, folder / "signed.onset"))
    (folder / "onset.toml").write_text('inputs = ["-"]\nstore = "out/store"\nkeys = "keys"\n')
    call("onset", "trust", folder / "fleet.pub", "--config", folder / "onset.toml")
    return folder


def features(folder: Path, frames: int) -> Path:
    folder.mkdir()
    np.save(
        folder / "features.npy", np.random.default_rng(0).normal(size=(frames, 3072)).astype("f4")
    )
    return folder


def sections() -> dict[str, str]:
    with scratch() as root:
        drives = {f"{count} minutes": drive(root / f"{count}", count) for count in MINUTES}
        boards = {
            f"{model.stat().st_size / 1e6:.0f} MB bundle": board(root / model.stem, model)
            for model in (MODEL, wide_model(root / "training"))
        }
        paper = root / "paper.onset"
        call("onset", "bench", "--shape", "paper", "--seconds", 0, "--save", paper)
        arrays = {f"{count:,} frames": features(root / f"{count}", count) for count in FRAMES}
        on_features: dict[str, Command] = {
            "`run`": lambda at: ["onset", "run", paper, at / "features.npy"]
        }
        return {
            "Commands on a drive": timings(ON_DRIVES, drives),
            "Commands on features": timings(on_features, arrays),
            "Commands on a bundle": timings(ON_BUNDLES, boards),
        }
