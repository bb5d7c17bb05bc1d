"""Training on two threads: a step beside PyTorch, the default fit, and ten times HAPT's size.

A step is the student's forward pass, backward pass and optimiser on 2,048 frames. Every engine
starts from the same weights on the same batch, and must go through the same losses.
"""

import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch
from safetensors.torch import save_file

from programs import RECIPES, Cost, call, cost, data_folder, scratch, table
from tenfold import join_copies, write_copies
from training_peer import Peer, Steps
from twin import Twin

THREADS = 2
CHUNKS, CHUNK = 16, 128
ROUNDS = 3
# Of the first three losses. PyTorch's Muon works in bfloat16.
TOLERANCE = 5e-3
PEERS = {
    "PyTorch eager": {"compiled": False, "one_dnn": False},
    "Eager on oneDNN": {"compiled": False, "one_dnn": True},
    "Compiled on oneDNN": {"compiled": True, "one_dnn": True},
}
# So few that what grows with the data shows.
SCALING_STEPS = 20


@contextmanager
def on_two_threads() -> Iterator[Path]:
    """Gives a folder to work in."""
    data_folder()
    before = torch.get_num_threads()
    torch.set_num_threads(THREADS)
    try:
        with (
            patch.dict(os.environ, RAYON_NUM_THREADS=str(THREADS)),
            torch.enable_grad(),
            scratch() as folder,
        ):
            yield folder
    finally:
        torch.set_num_threads(before)


def compare(name: str, bundle: Path, steps: int) -> Iterator[list[str]]:
    shape, random = Twin(bundle).shape, torch.Generator().manual_seed(0)
    frames, logits = (
        torch.randn(CHUNKS, CHUNK, shape[size], generator=random)
        for size in ("features", "classes")
    )
    batch, path = {"frames": frames, "targets": (3 * logits).softmax(-1)}, bundle.with_name("batch")
    save_file(batch, path)

    def onset(with_muon: bool) -> Steps:
        options = ["--steps", str(steps), *([] if with_muon else ["--no-muon"])]
        return Steps(**json.loads(call("onset-train", "bench", bundle, path, *options)))

    engines: dict[str, Callable[[bool], Steps]] = {"Onset": onset}
    for engine, form in PEERS.items():
        engines[engine] = partial(Peer(bundle, batch, **form).train, steps)
    for optimiser, with_muon in (("Muon and AdamW", True), ("AdamW", False)):
        seconds: dict[str, list[float]] = {engine: [] for engine in engines}
        for _ in range(ROUNDS):
            taken = {engine: train(with_muon) for engine, train in engines.items()}
            for engine, own in taken.items():
                pairs = zip(own.losses[:3], taken["Onset"].losses[:3], strict=True)
                if not all(abs(loss / ours - 1) <= TOLERANCE for loss, ours in pairs):
                    raise SystemExit(f"{name}, {optimiser}: {engine} has other losses than Onset")
                # The first step compiles, and touches memory for the first time.
                seconds[engine] += own.seconds[1:]
        ours, *theirs = (1e3 * median(each) for each in seconds.values())
        times = [f"{time:,.1f}" for time in (ours, *theirs)]
        yield [name, optimiser, *times, f"{min(theirs) / ours:.2f}×"]


def sections() -> dict[str, str]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with on_two_threads() as folder:
        hapt, paper = folder / "hapt.onset", folder / "paper.onset"
        call("onset-train", "fit", RECIPES["hapt"], "--out", hapt, "--steps", 1)
        call("onset", "bench", "--shape=paper", "--precision=f32", "--seconds=0", "--save", paper)
        rows = [*compare("HAPT's", hapt, 60), *compare("The paper's", paper, 3)]
    times = [f"{engine}, ms" for engine in ("Onset", *PEERS)]
    header = ["Size", "Optimiser", *times, "Against the fastest peer"]
    return {"Training step": table(header, rows)}


def default_fit() -> str:
    with on_two_threads() as folder:
        bundle = folder / "hapt.onset"
        spent = cost("onset-train", "fit", RECIPES["hapt"], "--out", bundle)
        scored = call(
            "onset-train", "eval", bundle, RECIPES["hapt"], "--split=validation", "--json"
        )
    row = [
        *(f"{figure:.0f}" for figure in astuple(spent)),
        f"{100 * json.loads(scored)['map']:.1f}",
    ]
    return table(["Seconds", "CPU seconds", "Peak MB", "Validation mAP"], [row])


def costs_at(copies: int) -> dict[str, Cost]:
    with on_two_threads() as folder:
        recipe, bundle = write_copies(folder, copies), folder / "model.onset"
        return {
            f"`fit --steps {SCALING_STEPS}`": cost(
                "onset-train", "fit", recipe, "--out", bundle, "--steps", SCALING_STEPS
            ),
            "`eval --split all`": cost("onset-train", "eval", bundle, recipe, "--split=all"),
            "`onset run`, as one recording": cost("onset", "run", bundle, *join_copies(folder)),
        }


def scaling() -> str:
    once, tenfold, rows = costs_at(1), costs_at(10), []
    for command in once:
        pairs = zip(astuple(once[command]), astuple(tenfold[command]), strict=True)
        rows.append([command, *(f"{a:,.1f} → {b:,.1f} ({b / a:.1f}×)" for a, b in pairs)])
    return table(["Command", "Seconds", "CPU seconds", "Peak MB"], rows)


def fits() -> dict[str, str]:
    return {"Default HAPT fit": default_fit(), "From HAPT to ten times its size": scaling()}
