"""AUROC of each uncertainty for actions that were cut out of training and validation."""

import json

import numpy as np

from programs import RECIPES, call, fitted, options, table

CASES = [
    ("hapt", ["downstairs"]),
    ("hapt", ["lying", "sit_to_lie", "lie_to_sit", "stand_to_lie", "lie_to_stand"]),
    ("borealtc", ["ice"]),
    ("borealtc", ["snow"]),
]
KINDS = ["epistemic", "total", "aleatoric"]


def main() -> None:
    chosen, rows = options(__doc__), []
    for name, unseen in (case for case in CASES if case[0] in chosen.sets):
        runs = []
        for seed in range(chosen.seeds):
            printed = call(
                "onset-train",
                "eval",
                fitted(name, seed, unseen),
                RECIPES[name],
                "--json",
                "--split",
                chosen.part,
            )
            runs.append([100 * json.loads(printed)["unseen"][f"auroc_{kind}"] for kind in KINDS])
        each = ", ".join(f"{run[0]:.1f}" for run in runs)
        rows.append([name, unseen[0], *(f"{mean:.1f}" for mean in np.mean(runs, 0)), each])
    print(table(["Set", "Left out", *map(str.capitalize, KINDS), "Epistemic, each seed"], rows))


if __name__ == "__main__":
    main()
