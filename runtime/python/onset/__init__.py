"""Tells what action is happening now, and how far to trust the answer.

A `Model` scores whole tables and files. A `Detector` is pushed samples as they come.
"""

from ._model import Model
from ._native import Detector, Error, Event, Frame
from ._scores import Scores

__all__ = ["Detector", "Error", "Event", "Frame", "Model", "Scores"]
