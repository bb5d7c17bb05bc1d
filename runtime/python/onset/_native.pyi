from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self, TypeAlias, disjoint_base

__all__ = ["Error", "Detector", "Model", "rank", "Event", "Frame"]

_Path: TypeAlias = str | PathLike[str]

class Error(ValueError):
    """A bundle or an input cannot be used."""

@final
class Frame:
    """One frame's result. Uncertainties are in nats."""

    @property
    def type(self) -> Literal["frame"]: ...
    @property
    def t(self) -> float:
        """The frame's end, in seconds."""
    @property
    def action(self) -> str:
        """The likeliest class."""
    @property
    def p(self) -> dict[str, float]: ...
    @property
    def total(self) -> float: ...
    @property
    def aleatoric(self) -> float: ...
    @property
    def epistemic(self) -> float: ...
    @property
    def abnormal(self) -> bool: ...
    @property
    def health(self) -> str:
        """`ok`, or the faults by name."""
    def json(self) -> str:
        """The line of `onset run --json`."""

@final
class Event:
    """Something that changed. The fields that its type lacks are None."""

    @property
    def type(self) -> Literal["start", "end", "health", "abnormal"]: ...
    @property
    def t(self) -> float: ...
    @property
    def action(self) -> str | None: ...
    @property
    def confidence(self) -> float | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def health(self) -> str | None: ...
    @property
    def abnormal(self) -> bool | None: ...
    def json(self) -> str:
        """The line of `onset run --json`."""

@final
class Detector:
    """Runs a model on one recording. Each method returns the frames and events that it leads to."""

    def __new__(cls, model: Model) -> Self: ...
    def push(self, t: float, channel: str | int, value: float, /) -> tuple[Frame | Event, ...]:
        """Takes a channel's value at `t` seconds, by the channel's name or position."""
    def push_row(self, t: float, values: Iterable[float | None], /) -> tuple[Frame | Event, ...]:
        """Takes a value or None for each of the model's channels. NaN is a sensor's fault."""
    def push_features(self, t: float, features: ArrayLike, /) -> tuple[Frame | Event, ...]:
        """Takes the frame that ends at `t`, for a model that reads features."""
    def tick(self, t: float, /) -> tuple[Frame | Event, ...]:
        """Says that the clock has reached `t`, so that frames close while no data comes."""
    def gap(self) -> tuple[Frame | Event, ...]:
        """Says that data was lost, which ends the open action."""
    def finish(self) -> tuple[Frame | Event, ...]:
        """Ends the recording. The next sample starts a fresh history."""

@disjoint_base
class Model:
    def __new__(cls, path: _Path, dbc: Sequence[_Path], profile: _Path | None) -> Self: ...
    @property
    def classes(self) -> list[str]: ...
    @property
    def channels(self) -> list[str]: ...
    @property
    def units(self) -> list[str | None]:
        """The unit that each channel's values must be in."""
    @property
    def period(self) -> float:
        """A frame's length, in seconds."""
    @property
    def digest(self) -> str:
        """Stands for the release, the bundle, the profile and the DBCs."""
    def _match(self, headers: list[str]) -> list[tuple[int, int, float, float]]: ...
    def _score_columns(
        self,
        times: NDArray[np.float64] | NDArray[np.int64],
        columns: list[tuple[int, NDArray[np.float64]]],
    ) -> dict[str, Any]: ...
    def _score_features(self, features: NDArray[np.float32]) -> dict[str, Any]: ...
    def _score_log(self, name: str, paths: Sequence[_Path]) -> dict[str, Any]: ...
    def _find(self, root: _Path) -> list[tuple[str, list[Path], str]]: ...

def rank(summaries: list[str], per_log: int) -> list[tuple[str, str]]: ...
