"""A whole recording's results, as columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

EVENT_COLUMNS = {
    "t": float,
    "type": object,
    "action": object,
    "confidence": float,
    "reason": object,
    "health": object,
    "abnormal": object,
}


class Scores:
    """`frames` and `events` are dicts of arrays, which `pandas.DataFrame` takes as they are.

    Their columns are the fields of `onset run --json`, with `p_CLASS` for each class.
    """

    def __init__(self, classes: list[str], table: dict[str, Any]) -> None:
        self.probabilities: NDArray[np.float64] = table["p"].reshape(-1, len(classes))
        """A row for each frame, and a column for each class."""
        self.frames: dict[str, NDArray[Any]] = {
            "t": table["t"],
            "action": np.array(classes, object)[table["class"]],
            **{f"p_{name}": self.probabilities[:, at] for at, name in enumerate(classes)},
            **{name: table[name] for name in ("total", "aleatoric", "epistemic", "abnormal")},
            "health": np.array(table["healths"], object)[table["health"]],
        }
        self.events: dict[str, NDArray[Any]] = {
            name: np.array([getattr(event, name) for event in table["events"]], kind)
            for name, kind in EVENT_COLUMNS.items()
        }
        self.warnings: list[str] = table.get("warnings", [])
        """What `onset run` would have said on stderr."""

    def __repr__(self) -> str:
        return f"<Scores of {len(self.frames['t'])} frames and {len(self.events['t'])} events>"
