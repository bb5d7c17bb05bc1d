"""The student in PyTorch, written from docs/bundle.md.

It takes [..., frame, feature]: one frame for a cached step, or many, with any batch before them.
Its history is passed in and returned, so that it exports to ONNX. To train it, call
`requires_grad_` on its `weights`, and `masked_body` with an empty `History`.
"""

import json
import math
import sys
import tarfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.functional import linear, logsigmoid, silu

from history import History, band, from_blocks, in_blocks, length, newest, sizes, taps

EPSILON = 1e-5


def digamma(x: Tensor) -> Tensor:
    """ψ(x) for x ≥ 2. ONNX has no such operator."""
    y = x + 2
    r = y.reciprocal()
    series = r * (0.5 + r * (1 / 12 - r * r / 120))
    return y.log() - series - x.reciprocal() - (x + 1).reciprocal()


def total(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True)


def halves(x: Tensor) -> tuple[Tensor, ...]:
    return torch.split(x, sizes(x)[-1] // 2, -1)


def to_heads(rows: Tensor, heads: int) -> Tensor:
    """[..., frame, value] as [..., head, frame, value]. One frame needs no transposing."""
    *batch, frames, _ = sizes(rows)
    if frames == 1:
        return rows.reshape(*batch, heads, 1, -1)
    return rows.reshape(*batch, frames, heads, -1).transpose(-2, -3)


def from_heads(rows: Tensor) -> Tensor:
    *batch, _, frames, _ = sizes(rows)
    return (rows if frames == 1 else rows.transpose(-2, -3)).reshape(*batch, frames, -1)


def uncertainties(alpha: Tensor) -> Tensor:
    """Total, aleatoric and epistemic."""
    strength = total(alpha)
    p = alpha / strength
    psi = digamma(torch.cat([alpha, strength], -1) + 1)
    entropy, aleatoric = -total(p * p.log()), psi[..., -1:] - total(p * psi[..., :-1])
    return torch.cat([entropy, aleatoric, entropy - aleatoric], -1)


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
        return linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def normalise(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPSILON)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        scores = (queries / math.sqrt(sizes(queries)[-1])) @ keys.transpose(-1, -2)
        return (scores + bias).softmax(-1) @ values

    def attention(
        self, block: str, normal: Tensor, memory: Tensor, log_gate: Tensor | None, history: History
    ) -> Tensor:
        lag_bias, frames = self.weights[f"{block}.lag_bias"], length(normal)
        heads, span = sizes(lag_bias)
        queries = in_blocks(to_heads(self.layer(f"{block}.query", normal), heads), frames)
        # They are cached by head, so that no step transposes its history.
        keys, values = (
            in_blocks(history.extend(to_heads(rows, heads), span - 1), frames)
            for rows in halves(self.layer(f"{block}.key_value", newest(memory, frames + span - 1)))
        )
        bias = band(lag_bias, length(queries), -math.inf)
        read = self.attend(queries, keys, values, bias if log_gate is None else bias + log_gate)
        return self.layer(f"{block}.output", from_heads(from_blocks(read, frames)))

    def trunk(
        self, name: str, x: Tensor, log_gate: Tensor | None, history: History
    ) -> tuple[Tensor, Tensor]:
        """The convolutions' output and the last hidden layer."""
        shape = self.shape[name]
        state = self.layer(f"{name}.embed", x)
        for at, dilation in enumerate(shape["dilations"]):
            tapped = taps(history.extend(self.normalise(state), 2 * dilation), dilation)
            state = newest(state, length(tapped)) + silu(self.layer(f"{name}.conv.{at}", tapped))
        memory = self.normalise(state)
        state, normal = history.judged(state), history.judged(memory)
        for at in range(shape["blocks"]):
            block = f"{name}.block.{at}"
            state = state + self.attention(block, normal, memory, log_gate, history)
            hidden = silu(self.layer(f"{block}.up", self.normalise(state)))
            state = state + self.layer(f"{block}.down", hidden)
            normal = self.normalise(state)
        return memory, normal

    def standardise(self, features: Tensor) -> Tensor:
        return ((features - self.weights["input.mean"]) / self.weights["input.scale"]).clamp(
            -10, 10
        )

    def masked_body(self, x: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """The body's memory and summary, from standardised features. `head` makes the logits."""
        span = self.shape["body"]["span"]
        hidden = silu(self.layer("mask.hidden", x))
        queries, keys = halves(self.layer("mask.gate", hidden))
        queries = history.judged(queries)
        frames = length(queries)
        keys = in_blocks(history.extend(newest(keys, frames + span - 1), span - 1), frames)
        queries = in_blocks(queries, frames)
        bias = band(self.weights["mask.lag_bias"][:span], length(queries), 0)
        log_gate = logsigmoid(queries @ keys.transpose(-1, -2) + bias).unsqueeze(-3)
        masked = 2 * self.layer("mask.select", hidden).sigmoid() * x
        return self.trunk("body", masked, log_gate, history)

    def density(
        self, at: int, sources: dict[str, Tensor], counts: Tensor, history: History
    ) -> Tensor:
        density, name = self.shape["densities"][at], f"density.{at}"
        frames, source = density["frames"], sources[density["source"]]
        y = self.layer(f"{name}.project", newest(source, length(counts) + frames - 1))
        if frames > 1:
            y = history.mean(y, frames, counts)
        scores = self.layer(f"{name}.prototypes", y)
        if density["form"] == "ellipsoids":
            squares = (scores * scores).reshape(*sizes(y)[:-1], density["prototypes"], -1).sum(-1)
            return (squares + self.weights[f"{name}.offset"]).amin(-1, keepdim=True)
        squares = y * y
        scores = scores + self.weights[f"{name}.scale"] * total(squares)
        reference = total(self.weights[f"{name}.reference"] * squares)
        return scores.amin(-1, keepdim=True) / (1 + reference)

    def log_count(self, sources: dict[str, Tensor], p: Tensor, history: History) -> Tensor:
        counts, densities = history.count(p), range(len(self.shape["densities"]))
        far = torch.cat([self.density(at, sources, counts, history) for at in densities], -1)
        sentinel = self.trunk("sentinel", sources["frame"], None, history)[1]
        fault = self.layer("fault", sentinel).logsumexp(-1, keepdim=True)
        terms = torch.cat([self.layer("doubt", sources["summary"]), fault, far.asinh()], -1)
        deviation = self.layer("distance.variance", p).clamp(min=1e-6).sqrt()
        standard = ((terms - self.layer("distance.mean", p)) / deviation).unsqueeze(-2)
        knots = self.weights["distance.knots"]
        pieces = ((standard - knots[:-1]) / (knots[1:] - knots[:-1]).clamp(min=1e-4)).clamp(0, 1)
        surprises = torch.cat([0.375 * pieces.sum(-2), fault], -1)
        return (9 - self.layer("distance.sum", surprises).amax(-1, keepdim=True)).clamp(0, 16)

    def alpha(self, features: Tensor, history: History) -> Tensor:
        x = self.standardise(features)
        memory, summary = self.masked_body(x, history)
        softmax = self.layer("head", summary).softmax(-1)
        sources = {"frame": x, "memory": memory, "summary": summary}
        alpha: Tensor = 1 + self.log_count(sources, softmax, history).exp() * softmax
        return alpha

    def forward(self, features: Tensor, *cached: Tensor) -> tuple[Tensor, ...]:
        """α, the total, aleatoric and epistemic uncertainties, and then the history."""
        history = History(cached)
        alpha = self.alpha(features, history)
        return alpha, uncertainties(alpha), *history.after

    def fresh_history(self) -> tuple[Tensor, ...]:
        history = History()
        self.alpha(self.weights["input.mean"][None], history)
        return tuple(rows.contiguous() for rows in history.before)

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
    """Checks the named f32 bundles' golden vectors, from raw samples to α, in steps and chunks."""
    for path in map(Path, sys.argv[1:]):
        twin, error = Twin(path), 0.0
        features, expected = twin.golden_features(), twin.golden["alpha"]
        for frames in (1, 7, len(features)):
            history, alphas = twin.fresh_history(), []
            for chunk in torch.split(features, frames):
                outputs = twin.forward(chunk, *history)
                history = outputs[2:]
                alphas.append(outputs[0])
            error = max(float((torch.cat(alphas) / expected - 1).abs().max()), error)
        print(f"{path}: α differs by at most {error:.1e}")
        if not error <= float(twin.golden["tolerance"]):
            raise SystemExit("that is beyond the bundle's tolerance")


if __name__ == "__main__":
    main()
