"""Accuracy, calibration and events with default settings.

mAP is scikit-learn's, on the frames that `onset run` prints, and `onset-train eval` must agree.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from programs import RECIPES, call, fitted, frames, options, table
from recordings import Recording, load


def mean_average_precision(bundle: Path, recordings: list[Recording]) -> float:
    results, labels = [], []
    for recording in recordings:
        found = frames(bundle, *(file.path for file in recording.tables))
        results += found
        labels += list(recording.labels_of_frames([frame["t"] for frame in found]))
    scores = [
        average_precision_score(
            np.array(labels) == action, [frame["p"][action] for frame in results]
        )
        for action in sorted(set(labels) - {"background"})
    ]
    return float(np.mean(scores))


def main() -> None:
    chosen, accuracy, events = options(__doc__), [], []
    for name in chosen.sets:
        recordings, runs = load(name, chosen.part), []
        for seed in range(chosen.seeds):
            bundle = fitted(name, seed)
            runs.append(
                json.loads(
                    call(
                        "onset-train",
                        "eval",
                        bundle,
                        RECIPES[name],
                        "--json",
                        "--split",
                        chosen.part,
                    )
                )
            )
            independent = mean_average_precision(bundle, recordings)
            if abs(independent - runs[-1]["map"]) > 1e-4:
                raise SystemExit(f"{bundle}: mAP is {independent}, but eval says {runs[-1]['map']}")
            print(name, seed, f"{100 * independent:.1f}", file=sys.stderr)

        maps = [100 * run["map"] for run in runs]
        ece, flagged = (np.mean([run[key] for run in runs]) for key in ("ece", "flagged"))
        each = ", ".join(f"{value:.1f}" for value in maps)
        accuracy.append([name, f"{np.mean(maps):.1f}", each, f"{ece:.3f}", f"{100 * flagged:.1f}%"])
        for kind in ("events", "argmax_events"):
            keys = [
                "recall",
                "precision",
                "false_alarms",
                "false_alarms_per_hour",
                "median_delay_s",
                "segment_f1",
            ]
            means = [np.mean([run[kind][key] for run in runs]) for key in keys]
            shown = np.array(means) * [100, 100, 1, 1, 1, 100]
            events.append(
                [name, kind.removesuffix("_events"), *(f"{value:.1f}" for value in shown)]
            )
    print(
        table(["Set", "mAP", "Each seed", "Calibration error", "Frames flagged"], accuracy),
        end="\n\n",
    )
    print(
        table(
            [
                "Set",
                "Rule",
                "Recall",
                "Precision",
                "False starts",
                "An hour",
                "Delay (s)",
                "Segment F1",
            ],
            events,
        )
    )


if __name__ == "__main__":
    main()
