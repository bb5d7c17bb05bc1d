"""Builds and calls `bench/engines`, which times Onset beside other runtimes, natively."""

import json
import os
import subprocess
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from export import Exported
from forms import ONNX_RUNTIME, RTEN, TRACT, Form
from history import HISTORY
from products import Products
from programs import ROOT

CRATE, TARGET = ROOT / "bench" / "engines", ROOT / "target" / "engines"
# tract and rten allocate at each call, and would pay for page faults if malloc gave memory back.
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
ROUNDS = 7
SECONDS = 0.05
# The length of a recording. Single steps go round a short one, as a live frame is in the cache too.
FRAMES, FEW_FRAMES = 2048, 3 * HISTORY
# The frames that Onset takes in one call when it scores a recording.
BATCH = 256

# `sensor`, `paper`, or the `channels` and `classes` of a default fit.
Size = str | dict[str, int]


@dataclass(frozen=True)
class Timing:
    """One engine's time for each frame judged, and its errors. Onset has no form."""

    runtime: str
    precision: str
    microseconds: float
    alpha_error: float
    p_error: float
    form: Form | None = None


@cache
def program() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(TARGET)]
    subprocess.run(command, cwd=CRATE, check=True)
    return TARGET / "release" / "engines"


def ask(**request: object) -> Any:
    sent, environment = json.dumps(request, default=str), os.environ | MALLOC
    done = subprocess.run(
        [program()], input=sent, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def versions() -> dict[str, str]:
    packages = tomllib.loads((CRATE / "Cargo.lock").read_text())["package"]
    locked = {package["name"]: package["version"] for package in packages}
    return {
        ONNX_RUNTIME: onnxruntime.__version__,
        TRACT: locked["tract-onnx"],
        RTEN: locked["rten"],
    }


class Model:
    """A student of random weights, with its files in `folder`."""

    def __init__(self, size: Size, folder: Path) -> None:
        self.bundle = folder / "model.onset"
        ask(bundle={"size": size, "path": self.bundle})
        self.twin = Exported(self.bundle)
        self.features: int = self.twin.shape["features"]

    def peers(self, forms: list[Form]) -> list[dict[str, object]]:
        """Writes the forms' graphs, and says how to load each."""

        @cache
        def traced(frames: int | None, fused_attention: bool) -> onnx.ModelProto:
            self.twin.fused_attention = fused_attention
            return self.twin.graph(frames)

        @cache
        def written(products: Products, frames: int | None, fused_attention: bool) -> Path:
            path = self.bundle.with_name(f"{written.cache_info().currsize}.onnx")
            onnx.save(products.rewrite(traced(frames, fused_attention)), path)
            return path

        library = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
        return [
            {
                "runtime": form.runtime,
                "graph": written(form.products, form.frames, form.fused_attention),
                "library": library,
                "prepack": form.prepack,
            }
            for form in forms
        ]

    def race(self, forms: list[Form]) -> list[Timing]:
        """Onset in each precision, and then each form. All in f32 agree with Onset."""
        is_batched = any((form.frames or 1) > 1 for form in forms)
        frames, batch = (FRAMES, BATCH) if is_batched else (FEW_FRAMES, 1)
        work = {"frames": frames, "batch": batch, "rounds": ROUNDS, "seconds": SECONDS}
        found = ask(race={"bundle": self.bundle, "peers": self.peers(forms), **work})
        timings = [Timing("Onset", precision, **figures) for precision, figures in found["onset"]]
        for form, figures in zip(forms, found["peers"], strict=True):
            precision = form.products.numbers.partition("/")[0]
            timings.append(Timing(form.runtime, precision, **figures, form=form))
        for timing in timings:
            if timing.precision == "f32" and timing.alpha_error > float(
                self.twin.golden["tolerance"]
            ):
                raise SystemExit(f"this disagrees with Onset on α: {timing}")
        return timings
