"""Checks Onset's backbones against timm and transformers, and times them beside ONNX Runtime.

It needs ffmpeg, bench/video-requirements.txt, the clips under $ONSET_DATA/falls, and
`cargo build --release --workspace --examples`.
"""

import importlib
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from falls import FOLDER, gather
from programs import PROGRAMS, WORK, table

MODELS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"]
# Each video's picture is taken as it is, and then at these sizes.
SCALES = ["iw:ih", "1920:1080", "481:853", "160:120"]
ROUNDS = 30

# They are imported by name, so that checking the other benchmarks' types does not need them.
hub, image, timm, transformers = map(
    importlib.import_module, ["huggingface_hub", "PIL.Image", "timm", "transformers"]
)


class Onset:
    """Onset's backbone, in a process of its own."""

    def __init__(self, model: str) -> None:
        folder = hub.snapshot_download(model, allow_patterns=["*.json", "model.safetensors"])
        command = [PROGRAMS / "examples" / "backbone", folder, "best"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def features(self, picture: Any) -> NDArray[np.float64]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"%d %d\n" % picture.size + picture.tobytes())
        self.process.stdin.flush()
        return np.array(json.loads(self.process.stdout.readline()))

    def cpu_seconds(self) -> float:
        # Linux's number for another process's CPU clock.
        return time.clock_gettime(~self.process.pid << 3 | 2)


class Pooled(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.network(pixels).pooler_output


def reference(model: str) -> tuple[torch.nn.Module, Callable[[Any], torch.Tensor]]:
    """The publisher's network and preprocessing."""
    if model.startswith("timm/"):
        network = timm.create_model(f"hf-hub:{model}", pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        return network, lambda picture: transform(picture)[None]
    processor = transformers.AutoImageProcessor.from_pretrained(model)
    network = Pooled(transformers.AutoModel.from_pretrained(model)).eval()
    return network, lambda picture: processor(picture, return_tensors="pt").pixel_values


def picture_of(video: Path, scale: str) -> Any:
    command = ["ffmpeg", "-v", "error", "-ss", "1", "-i", f"file:{video}", "-vf", f"scale={scale}"]
    command += ["-frames:v", "1", "-c:v", "ppm", "-f", "image2pipe", "-"]
    return image.open(BytesIO(subprocess.check_output(command))).convert("RGB")


def runtime(network: torch.nn.Module, pixels: torch.Tensor, model: str) -> Any:
    path = WORK / f"{model.replace('/', '-')}.onnx"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(network, (pixels,), path, input_names=["pixels"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def cosine(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def measure(model: str, pictures: list[Any]) -> tuple[float, list[str]]:
    """The least cosine, and a row of the table."""
    (network, prepare), onset = reference(model), Onset(model)
    with torch.no_grad():
        cosines = [cosine(onset.features(p), network(prepare(p))[0].numpy()) for p in pictures]
    pixels = prepare(pictures[0])
    session, times = runtime(network, pixels, model), []
    for _ in range(ROUNDS):
        before = onset.cpu_seconds(), time.process_time()
        answer = session.run(None, {"pixels": pixels.numpy()})[0][0]
        peer = time.process_time() - before[1]
        assert cosine(onset.features(pictures[0]), answer) > 0.99
        times.append((onset.cpu_seconds() - before[0], peer))
    own, peer = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    ratio = statistics.median(own / peer for own, peer in times)
    cells = [f"{min(cosines):.6f}", f"{own:.1f} ms", f"{peer:.1f} ms", f"{ratio:.2f}"]
    return min(cosines), [model, *cells]


def sections() -> dict[str, str]:
    torch.set_num_threads(1)
    gather()
    pictures = [picture_of(FOLDER / "clips" / "p2_Fall_12.mp4", scale) for scale in SCALES]
    results = [measure(model, pictures) for model in MODELS]
    if min(least for least, _ in results) < 0.999:
        raise SystemExit("a cosine is below 0.999")
    header = ["Backbone", f"Least cosine of {len(pictures)}", "Onset", "ONNX Runtime", "Time ratio"]
    return {"Backbones": table(header, [row for _, row in results])}
