"""The student in PyTorch, written from docs/bundle.md, one frame at a time with its history cached.

Its history is passed in and returned, newest frame first, so that it exports to ONNX.
"""

import json
import sys
import tarfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.functional import linear, logsigmoid, silu

QUANTISED = ("body.", "sentinel.", "mask.hidden", "mask.select")


def normalise(x: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5)


def digamma(x: Tensor) -> Tensor:
    """ψ(x) for x ≥ 2. ONNX has no such operator."""
    y = x + 2
    return torch.log(y) - 0.5 / y - (1 / 12 - 1 / (120 * y * y)) / (y * y) - 1 / x - 1 / (x + 1)


class History:
    """Hands out the cached rows in the order that they are asked for. With none, it is fresh."""

    def __init__(self, cached: tuple[Tensor, ...]) -> None:
        self.cached = cached
        self.updated: list[Tensor] = []

    def push(self, row: Tensor, length: int) -> Tensor:
        earlier = self.cached[len(self.updated)][:-1] if self.cached else row.expand(length - 1, -1)
        self.updated.append(torch.cat([row, earlier]))
        return self.updated[-1]


class Twin(nn.Module):
    def __init__(self, bundle: Path, device: str = "cpu") -> None:
        super().__init__()
        with tarfile.open(bundle) as archive:
            members = {m.name: file.read() for m in archive if (file := archive.extractfile(m))}
        self.manifest: dict[str, Any] = json.loads(members["manifest.json"])["model"]
        self.golden = load(members["golden.safetensors"])
        self.shape = self.manifest["network"]
        stored = load(members["weights.safetensors"])
        self.weights = {name: tensor.to(device) for name, tensor in stored.items()}
        for name, tensor in self.weights.items():
            self.register_buffer(name.replace(".", "_"), tensor)

    def layer(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        # ONNX Runtime quantises MatMul and not Gemm, so what Onset quantises is a MatMul.
        if torch.onnx.is_in_onnx_export() and name.startswith(QUANTISED):
            return x @ weight.T + bias
        return linear(x, weight, bias)

    def trunk(
        self, name: str, x: Tensor, log_gate: Tensor | None, history: History
    ) -> tuple[Tensor, Tensor]:
        """The convolutions' output and the last hidden layer."""
        shape = self.shape[name]
        heads, span = shape["heads"], shape["span"]
        state = self.layer(f"{name}.embed", x)
        for at, dilation in enumerate(shape["dilations"]):
            # A list of indices would be copied from the host, which a CUDA graph cannot capture.
            taps = history.push(normalise(state), 2 * dilation + 1)[::dilation].flip(0)
            state = state + silu(self.layer(f"{name}.conv.{at}", taps.reshape(1, -1)))
        normal = memory = normalise(state)
        for at in range(shape["blocks"]):
            block = f"{name}.block.{at}"
            cached = history.push(self.layer(f"{block}.key_value", memory), span)
            keys, values = cached.view(span, 2, heads, -1).permute(1, 2, 0, 3)
            query = self.layer(f"{block}.query", normal).view(heads, 1, -1)
            scores = query @ keys.transpose(1, 2) * (heads / shape["width"]) ** 0.5
            scores = scores + self.weights[f"{block}.lag_bias"][:, None]
            weights = (scores if log_gate is None else scores + log_gate).softmax(-1)
            state = state + self.layer(f"{block}.output", (weights @ values).view(1, -1))
            state = state + self.layer(
                f"{block}.down", silu(self.layer(f"{block}.up", normalise(state)))
            )
            normal = normalise(state)
        return memory, normal

    def density(
        self, at: int, sources: dict[str, Tensor], real: Tensor, history: History
    ) -> Tensor:
        density, name = self.shape["densities"][at], f"density.{at}"
        y = self.layer(f"{name}.project", sources[density["source"]])
        if density["frames"] > 1:
            share = real[: density["frames"]]
            y = (history.push(y, density["frames"]) * share).sum(
                0, keepdim=True
            ) / share.sum().clamp(min=1)
        scores = self.layer(f"{name}.prototypes", y)
        if density["form"] == "ellipsoids":
            squares = (scores * scores).view(1, density["prototypes"], -1).sum(2)
            return (squares + self.weights[f"{name}.offset"]).amin(1, keepdim=True)
        scores = scores + self.weights[f"{name}.scale"] * (y * y).sum()
        return scores.amin(1, keepdim=True) / (
            1 + (self.weights[f"{name}.reference"] * y * y).sum()
        )

    def log_count(self, sources: dict[str, Tensor], p: Tensor, history: History) -> Tensor:
        real = history.push(p.new_full((1, 1), float(bool(history.cached))), 64)
        distances = [
            self.density(at, sources, real, history) for at in range(len(self.shape["densities"]))
        ]
        sentinel = self.trunk("sentinel", sources["frame"], None, history)[1]
        fault = self.layer("fault", sentinel).logsumexp(1, keepdim=True)
        far = torch.cat(distances, 1)
        asinh = torch.log(far.abs() + (far * far + 1).sqrt()) * far.sign()
        terms = torch.cat([self.layer("doubt", sources["summary"]), fault, asinh], 1)
        standard = (terms - self.layer("distance.mean", p)) / self.layer(
            "distance.variance", p
        ).clamp(min=1e-6).sqrt()
        knots = self.weights["distance.knots"]
        pieces = ((standard - knots[:-1]) / (knots[1:] - knots[:-1]).clamp(min=1e-4)).clamp(0, 1)
        surprises = torch.cat([0.375 * pieces.sum(0, keepdim=True), fault], 1)
        return (9 - self.layer("distance.sum", surprises).amax()).clamp(0, 16)

    def forward(self, features: Tensor, *cached: Tensor) -> tuple[Tensor, ...]:
        """α, the total, aleatoric and epistemic uncertainties, and then the history."""
        history, span = History(cached), self.shape["body"]["span"]
        x = ((features - self.weights["input.mean"]) / self.weights["input.scale"]).clamp(-10, 10)
        hidden = silu(self.layer("mask.hidden", x))
        query, key = self.layer("mask.gate", hidden).chunk(2, 1)
        log_gate = logsigmoid(
            query @ history.push(key, span).T + self.weights["mask.lag_bias"][:span]
        )
        masked = 2 * self.layer("mask.select", hidden).sigmoid() * x
        memory, summary = self.trunk("body", masked, log_gate, history)
        softmax = self.layer("head", summary).softmax(1)
        sources = {"frame": x, "memory": memory, "summary": summary}
        alpha = 1 + self.log_count(sources, softmax, history).exp() * softmax

        p = alpha / alpha.sum()
        total = -(p * p.log()).sum()
        aleatoric = -(p * (digamma(alpha + 1) - digamma(alpha.sum() + 1))).sum()
        return alpha, torch.stack([total, aleatoric, total - aleatoric]), *history.updated

    def fresh_history(self) -> tuple[Tensor, ...]:
        return self.forward(self.weights["input.mean"][None])[2:]

    def golden_features(self) -> Tensor:
        """The features of the golden input, a row for each frame."""
        recipe, samples = self.manifest["features"], self.golden["input"]
        if recipe["kind"] == "given":
            return samples
        x = samples.view(-1, self.manifest["framing"]["slots"], samples.shape[1]) / torch.tensor(
            recipe["scales"]
        )

        def log(value: Tensor) -> Tensor:
            return torch.log(torch.nan_to_num(value) + 0.003)

        def moments(x: Tensor) -> list[Tensor]:
            return [x.mean(1), log(x.std(1, correction=0))]

        steps = [log(x.diff(order, 1).abs().mean(1)) for order in (1, 2)]
        features = [
            torch.stack([*moments(x), x.amin(1), x.amax(1), x[:, -1] - x[:, 0], *steps], 2).flatten(
                1
            )
        ]
        features += [
            torch.stack(moments(x[:, :, triple].square().sum(2).sqrt()), 1)
            for triple in recipe["triples"]
        ]
        presence = torch.ones(
            len(x), sum(channel["optional"] for channel in self.manifest["channels"])
        )
        return torch.cat([*features, presence], 1)


def main() -> None:
    """Checks each named f32 bundle's golden vectors, from raw samples to α."""
    for path in map(Path, sys.argv[1:]):
        twin = Twin(path)
        history, error = twin.fresh_history(), 0.0
        for features, expected in zip(twin.golden_features(), twin.golden["alpha"], strict=True):
            outputs = twin.forward(features[None], *history)
            history, error = outputs[2:], max(error, float((outputs[0] / expected - 1).abs().max()))
        print(f"{path}: α differs by at most {error:.1e}")
        if not error <= float(twin.golden["tolerance"]):
            raise SystemExit("that is beyond the bundle's tolerance")


if __name__ == "__main__":
    main()
