"""Test mAP of LightGBM and a MiniROAD-style GRU, on Onset's own frames and augmentation."""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

import harsh
from programs import RECIPES, call, options, table

Array = NDArray[np.float32]
HISTORY = 64


@dataclass
class Sequences:
    """Standardised frames, and a row of class weights for each."""

    frames: list[Array]
    targets: list[Array]


@dataclass
class Data:
    augmented: Sequences
    validation: Sequences
    test: Sequences
    training_frames: int
    first_action: int


def extract(recipe: Path, seed: int, scored: str) -> Data:
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        call("onset-train", "extract", recipe, "--out", out, "--augmented", 1 << 20, "--seed", seed)
        info = json.loads((out / "data_info.json").read_text())
        frames, targets, real = (
            np.load(out / "augmented" / f"{part}.npy") for part in ("features", "targets", "real")
        )
        classes, starts = targets.shape[1], np.flatnonzero(real == 0)[1:]

        def part(name: str) -> Sequences:
            sessions = info[f"{name}_session_set"]
            return Sequences(
                [np.load(out / "features" / f"{s}.npy") for s in sessions],
                [
                    np.load(out / "target_perframe" / f"{s}.npy")[:, -1 - classes : -1]
                    for s in sessions
                ],
            )

        chunks = [[chunk[1:] for chunk in np.split(rows, starts)] for rows in (frames, targets)]
        has_background = len(info["class_names"]) == classes + 1
        count = sum(map(len, part("train").frames))
        return Data(
            Sequences(*chunks), part("validation"), part(scored), count, int(has_background)
        )


def mean_average_precision(data: Data, part: Sequences, scores: Array) -> float:
    truth = np.concatenate(part.targets)
    actions = [c for c in range(data.first_action, truth.shape[1]) if truth[:, c].any()]
    return 100 * float(
        np.mean([average_precision_score(truth[:, c], scores[:, c]) for c in actions])
    )


def rolling(frames: Array) -> Array:
    """The newest frame, the means of five bands of lags, and the spreads of two."""
    padded = np.concatenate([np.zeros((HISTORY, frames.shape[1]), np.float32), frames])
    sums, squares = (np.cumsum(padded**power, 0, dtype=np.float64) for power in (1, 2))

    def mean(of: NDArray[np.float64], near: int, far: int) -> NDArray[np.float64]:
        return (of[HISTORY - near : len(of) - near] - of[HISTORY - far : len(of) - far]) / (
            far - near
        )

    means = [mean(sums, *band) for band in [(0, 4), (4, 8), (8, 16), (16, 32), (32, 64)]]
    spreads = [np.sqrt(abs(mean(squares, 0, far) - mean(sums, 0, far) ** 2)) for far in (8, 32)]
    return np.concatenate([frames, *means, *spreads], 1).astype(np.float32)


def boosted(data: Data, seed: int) -> float:
    def rows(part: Sequences, stride: int) -> tuple[Array, NDArray[np.intp]]:
        x = np.concatenate([rolling(frames)[::stride] for frames in part.frames])
        y = np.concatenate([targets[::stride] for targets in part.targets])
        return x[y.any(1)], y[y.any(1)].argmax(1)

    settings = {
        "objective": "multiclass",
        "num_class": data.test.targets[0].shape[1],
        "learning_rate": 0.1,
        "feature_fraction": 0.15,
        "max_bin": 63,
        "lambda_l2": 10,
        "seed": seed,
        "verbose": -1,
    }
    model = lightgbm.train(
        settings,
        lightgbm.Dataset(*rows(data.augmented, 8)),
        num_boost_round=300,
        valid_sets=[lightgbm.Dataset(*rows(data.validation, 1))],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    scores = model.predict(np.concatenate([rolling(frames) for frames in data.test.frames]))
    return mean_average_precision(data, data.test, np.asarray(scores, np.float32))


class Recurrent(nn.Module):
    def __init__(self, features: int, classes: int, width: int = 112) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(features, width), nn.LayerNorm(width), nn.ReLU(), nn.Dropout(0.2)
        )
        self.gru = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, frames: Tensor) -> Tensor:
        logits: Tensor = self.head(self.gru(self.embed(frames))[0].relu())
        return logits


def recurrent(data: Data, seed: int) -> tuple[float, float]:
    """mAP when it restarts on each window of 64 frames, and when it is never reset."""
    torch.manual_seed(seed)
    frames, targets = (
        nn.utils.rnn.pad_sequence([torch.from_numpy(rows) for rows in arrays], batch_first=True)
        for arrays in (data.augmented.frames, data.augmented.targets)
    )
    model = Recurrent(frames.shape[2], targets.shape[2])
    steps = int(10 * data.training_frames**0.5)  # as many as one of Onset's teachers takes
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 5e-3, total_steps=steps, pct_start=0.05
    )
    for _ in range(steps):
        chosen = torch.randint(len(frames), (16,))
        share = (torch.rand(16, 1, 1) - 0.5).relu()  # the same mixup
        x, y = (rows[chosen].lerp(rows[chosen.roll(1)], share) for rows in (frames, targets))
        optimiser.zero_grad()
        torch.autograd.backward(-(y * model(x).log_softmax(2)).sum(2).mean())
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()

    model.eval()
    windowed, endless = [], []
    with torch.no_grad():
        for recording in map(torch.from_numpy, data.test.frames):
            endless.append(model(recording[None])[0])
            windowed.append(endless[-1][: HISTORY - 1])
            if len(recording) >= HISTORY:
                windowed.append(model(recording.unfold(0, HISTORY, 1).mT)[:, -1])
    first, second = (torch.cat(logits).softmax(1).numpy() for logits in (windowed, endless))
    return mean_average_precision(data, data.test, first), mean_average_precision(
        data, data.test, second
    )


def main() -> None:
    rows, chosen = [], options(__doc__)
    for name in chosen.sets:
        if name == "harsh":
            harsh.prepare()
        runs = []
        for seed in range(chosen.seeds):
            data = extract(RECIPES[name], seed, chosen.part)
            runs.append([boosted(data, seed), *recurrent(data, seed)])
            print(name, seed, np.round(runs[-1], 1), file=sys.stderr)
        rows.append([name, *(f"{mean:.1f}" for mean in np.mean(runs, 0))])
    print(table(["Set", "LightGBM", "GRU, 64 frames", "GRU, never reset"], rows))


if __name__ == "__main__":
    main()
