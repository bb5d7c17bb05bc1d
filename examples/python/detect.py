"""Scores a CSV as a table, and again row by row. Usage: detect.py MODEL CSV"""

import sys

import onset
import pandas as pd

model = onset.Model(sys.argv[1])
drive = pd.read_csv(sys.argv[2], index_col=0)

scores = model.score(drive.index, drive)
print(pd.DataFrame(scores.frames).groupby("action").epistemic.describe())

detector = onset.Detector(model)
drive.columns = pd.Index([name.split(" (")[0] for name in drive.columns])
for t, *row in drive[model.channels].itertuples():
    for result in detector.push_row(t, row):
        if result.type == "start":
            print(f"{result.t:.1f} start {result.action}")
