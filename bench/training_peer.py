"""Onset's training step in PyTorch: the twin's mask, body and head under Muon and AdamW."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import conv2d, cross_entropy

from history import History
from twin import Twin

# The trainer's defaults.
MUON_RATE, ADAM_RATE, DECAY = 0.02, 3e-3, 0.2
MOMENTUM, SQUARE_MOMENTUM, WARM_UP = 0.9, 0.99, 0.05


@dataclass
class Steps:
    """Each step's time, and the loss before it."""

    seconds: list[float]
    losses: list[float]


class TwinOnOneDnn(Twin):
    """Layers as 1×1 convolutions, which go to oneDNN. MKL leaves half of an AMD core unused."""

    def layer(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        pixels = x.unsqueeze(1).permute(0, 3, 1, 2)
        return conv2d(pixels, weight[..., None, None], bias).permute(0, 2, 3, 1).squeeze(1)


def optimisers(weights: dict[str, Tensor], with_muon: bool) -> list[torch.optim.Optimizer]:
    hidden, matrices, others = [], [], []
    for name, weight in weights.items():
        if not name.endswith(".weight"):
            others.append(weight)
        elif with_muon and (".conv." in name or ".block." in name):
            # PyTorch raises the rate of a tall matrix, and Onset does not.
            rise = math.sqrt(max(1, weight.shape[0] / weight.shape[1]))
            hidden.append({"params": weight, "lr": MUON_RATE / rise, "weight_decay": DECAY * rise})
        else:
            matrices.append(weight)
    groups = [{"params": matrices, "weight_decay": DECAY}, {"params": others, "weight_decay": 0}]
    adam = torch.optim.AdamW(groups, ADAM_RATE, (MOMENTUM, SQUARE_MOMENTUM), fused=True)
    return [adam, torch.optim.Muon(hidden, momentum=MOMENTUM)] if hidden else [adam]


class Peer:
    def __init__(self, bundle: Path, batch: dict[str, Tensor], compiled: bool, one_dnn: bool):
        twin = (TwinOnOneDnn if one_dnn else Twin)(bundle)
        self.weights = {
            name: weight.requires_grad_()
            for name, weight in twin.weights.items()
            if name.startswith(("mask.", "body.", "head."))
        }
        self.initial = {name: weight.detach().clone() for name, weight in self.weights.items()}

        def loss() -> Tensor:
            logits = twin.layer("head", twin.masked_body(batch["frames"], History())[1])
            return cross_entropy(logits.flatten(0, 1), batch["targets"].flatten(0, 1))

        self.loss = torch.compile(loss, fullgraph=True, dynamic=False) if compiled else loss

    def train(self, steps: int, with_muon: bool) -> Steps:
        """Takes `steps` steps from the bundle's weights."""

        def pace(step: int) -> float:
            progress = (step + 1) / (steps + 1)
            return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))

        for name, weight in self.weights.items():
            weight.detach().copy_(self.initial[name])
        taken, each = Steps([], []), optimisers(self.weights, with_muon)
        schedules = [torch.optim.lr_scheduler.LambdaLR(optimiser, pace) for optimiser in each]
        for _ in range(steps):
            start = time.perf_counter()
            loss = self.loss()
            torch.autograd.backward(loss)
            for optimiser in each:
                optimiser.step()
                optimiser.zero_grad()
            taken.seconds.append(time.perf_counter() - start)
            taken.losses.append(loss.item())
            for schedule in schedules:
                schedule.step()
        return taken
