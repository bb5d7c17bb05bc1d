"""Per-frame AP for falls in GMDCSA24, leaving one person out at a time, beside linear probes.

It needs both programs built with the video feature, and the clips under $ONSET_DATA/falls.
"""

import argparse
import csv
import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from programs import WORK, call, data_folder, frames, table

FOLDER = WORK / "falls"
PEOPLE = [1, 2, 3, 4]
# As in "Falling (SW)[3.4 to 6]", with the slips that the sheets have.
FALL = re.compile(r"Fall[^;\[]*\[\s*([\d.]+)\s*(?:to)?\s+([\d.]+)\s*\]")
STRENGTHS = [1e-4, 1e-3, 1e-2, 1e-1, 1.0]
VARIANTS = {
    "both streams": "",
    "appearance": "motion = false",
    "motion": 'backbone = "none"',
}

Array = NDArray[np.float64]
Clips = dict[str, Array]


def gather() -> None:
    """Links the clips into one folder, with one sheet of labels."""
    (FOLDER / "clips").mkdir(parents=True, exist_ok=True)
    rows = ["recording,start,end,label"]
    for video in sorted((data_folder() / "falls").glob("Subject */*/*.mp4")):
        name = f"p{video.parts[-3][-1]}_{video.parent.name}_{video.stem}"
        link = FOLDER / "clips" / f"{name}.mp4"
        link.unlink(missing_ok=True)
        link.symlink_to(video.resolve())
        with video.parent.with_suffix(".csv").open(encoding="utf-8-sig") as sheet:
            classes = next(row[-1] for row in csv.reader(sheet) if row[0] == video.name)
        falls = [f"{name},{start},{end},fall" for start, end in FALL.findall(classes)]
        assert bool(falls) == (video.parent.name == "Fall"), name
        rows += falls or [f"{name},0,1,background"]
    (FOLDER / "clips" / "labels.csv").write_text("\n".join(rows) + "\n")


def recipe(backbone: str, video: str = "", split: str = "") -> Path:
    stated = "" if "backbone" in video else f"backbone = {json.dumps(backbone)}"
    path = FOLDER / "recipe.toml"
    path.write_text(f'root = "clips"\n[video]\n{stated}\n{video}\n[split]\n{split}\n')
    return path


def extracted(backbone: str) -> dict[str, Clips]:
    """Each clip's streams and targets."""
    out = FOLDER / "features"
    shutil.rmtree(out, ignore_errors=True)
    call("onset-train", "extract", recipe(backbone), "--out", out)
    folders = [folder for folder in out.iterdir() if folder.is_dir()]
    return {f.name: {path.stem: np.load(path) for path in sorted(f.iterdir())} for f in folders}


def of(clips: Clips, people: list[int]) -> Array:
    return np.concatenate([rows for name, rows in clips.items() if int(name[1]) in people])


def probe(features: Clips, labels: Clips, person: int) -> Array:
    """Logistic regression on single frames. Leaving out each other person sets its strength."""

    def scores(strength: float, train: list[int], test: int) -> Array:
        model = make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=1000))
        model.fit(of(features, train), of(labels, train))
        return np.asarray(model.predict_proba(of(features, [test]))[:, 1])

    others = [other for other in PEOPLE if other != person]

    def validated(strength: float) -> float:
        found = [scores(strength, [o for o in others if o != one], one) for one in others]
        return float(np.mean(each_ap(labels, others, found)))

    return scores(max(STRENGTHS, key=validated), others, person)


def onset(backbone: str, video: str, seed: int, labels: Clips, person: int) -> Array:
    """`onset run` on the person's videos, with a bundle that was trained on the others."""
    bundle = FOLDER / "model.onset"
    data = recipe(backbone, video, f'test = ["p{person}_*"]')
    call("onset-train", "fit", data, "--out", bundle, "--seed", seed)
    videos = [FOLDER / "clips" / f"{name}.mp4" for name in labels if int(name[1]) == person]
    return np.array([line["p"]["fall"] for path in videos for line in frames(bundle, path)])


def each_ap(labels: Clips, people: list[int], scores: list[Array]) -> list[float]:
    pairs = zip(people, scores, strict=True)
    return [100 * average_precision_score(of(labels, [person]), own) for person, own in pairs]


def figures(labels: Clips, score: Callable[..., Array], *arguments: object) -> list[float]:
    """Each person's AP, their mean, and the AP of all frames together."""
    scores = [score(*arguments, labels, person) for person in PEOPLE]
    each = each_ap(labels, PEOPLE, scores)
    pooled = 100 * average_precision_score(of(labels, PEOPLE), np.concatenate(scores))
    return [*each, float(np.mean(each)), pooled]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="timm/resnet18.a1_in1k")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    gather()
    arrays = extracted(arguments.backbone)
    labels = {name: rows[:, 1] for name, rows in arrays["target_perframe"].items()}
    appearance, motion = arrays["appearance"], arrays["motion"]
    both = {name: np.hstack([appearance[name], motion[name]]) for name in labels}
    rows = {
        "Chance": figures(labels, lambda _, person: np.zeros(len(of(labels, [person])))),
        "Linear probe, appearance": figures(labels, probe, appearance),
        "Linear probe, both streams": figures(labels, probe, both),
    }
    for variant in arguments.variants:
        for seed in range(arguments.seeds):
            fit = arguments.backbone, VARIANTS[variant], seed
            rows[f"Onset, {variant}, seed {seed}"] = figures(labels, onset, *fit)
    print(f"{len(labels)} clips, {len(of(labels, PEOPLE))} frames")
    header = ["", *(f"Person {person}" for person in PEOPLE), "Mean", "Pooled"]
    print(table(header, [[name, *(f"{ap:.1f}" for ap in row)] for name, row in rows.items()]))


if __name__ == "__main__":
    main()
