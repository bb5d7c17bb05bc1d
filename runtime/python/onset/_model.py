"""Turns what users have into the arrays and paths that the native model takes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._native import Error
from ._scores import Scores

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    AnyPath = str | os.PathLike[str]


class Model(_native.Model):
    """A bundle whose checks have passed. Any number of threads may score with it at once.

    `dbc` and `profile` say how files are read, as for `onset run`.
    """

    def __new__(
        cls, path: AnyPath, *, dbc: AnyPath | Sequence[AnyPath] = (), profile: AnyPath | None = None
    ) -> Model:
        dbcs = [dbc] if isinstance(dbc, (str, os.PathLike)) else list(dbc)
        return super().__new__(cls, path, dbcs, profile)

    def score(self, t: ArrayLike, values: Any) -> Scores:
        """Scores one recording, whose rows are at the times `t`: seconds, dates or durations.

        `values` is a table or a dict, whose columns are found by name and converted from the
        units in their names, or an array with a column for each of `channels`. NaN is no sample.
        """
        if not self.channels:
            raise Error("this model reads features; use score_features")
        names = _names(values)
        columns = self._ordered(values) if names is None else self._named(values, names)
        return Scores(self.classes, self._score_columns(_times(t), columns))

    def score_features(self, features: ArrayLike) -> Scores:
        """Scores a row of features for each frame, with a model that was trained on such."""
        rows = np.require(features, np.float32, ["C", "A"])
        if rows.ndim != 2:
            raise Error(f"features have a row for each frame, not the shape {rows.shape}")
        return Scores(self.classes, self._score_features(rows))

    def score_file(self, path: AnyPath, *more: AnyPath) -> Scores:
        """Scores the files of one recording, in any format that `onset run` reads."""
        name = os.fsencode(path).decode(errors="replace")
        return Scores(self.classes, self._score_log(name, [path, *more]))

    def _named(self, table: Any, names: list[Any]) -> list[tuple[int, NDArray[np.float64]]]:
        columns = []
        for channel, at, factor, offset in self._match([str(name) for name in names]):
            column = _numbers(table[names[at]], f"column {names[at]!r}", dimensions=1)
            is_converted = (factor, offset) != (1, 0)
            columns.append((channel, column * factor + offset if is_converted else column))
        return columns

    def _ordered(self, values: ArrayLike) -> list[tuple[int, NDArray[np.float64]]]:
        rows = _numbers(values, "values", dimensions=2)
        if rows.shape[1] != len(self.channels):
            raise Error(f"values has {rows.shape[1]} columns; the model reads {self.channels}")
        return list(enumerate(rows.T))


def _names(table: Any) -> list[Any] | None:
    """The columns of a dict, of a table of pandas, Arrow or Polars, or of a structured array."""
    if hasattr(table, "keys"):
        return list(table.keys())
    fields = getattr(getattr(table, "dtype", None), "names", None)
    names = fields or getattr(table, "column_names", None) or getattr(table, "columns", None)
    return None if names is None else list(names)


def _numbers(values: ArrayLike, name: str, dimensions: int) -> NDArray[np.float64]:
    try:
        numbers = np.require(np.asarray(values, np.float64), requirements="A")
    except (TypeError, ValueError) as error:
        raise Error(f"{name} is not numbers: {error}") from None
    if numbers.ndim != dimensions:
        raise Error(f"{name} has {numbers.ndim} dimensions, not {dimensions}")
    return numbers


def _times(t: ArrayLike) -> NDArray[np.float64] | NDArray[np.int64]:
    """Seconds as floats, or nanoseconds as integers."""
    # pandas gives dates with a time zone as objects, unless it is asked for NumPy's own.
    kind = getattr(getattr(t, "dtype", None), "kind", None) or np.asarray(t).dtype.kind
    if kind in "mM" and np.ndim(t) == 1:
        return np.asarray(t, f"{kind}8[ns]").astype(np.int64)
    return _numbers(t, "t", dimensions=1)
