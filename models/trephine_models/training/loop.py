"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from trephine_models.cmlcgan.discriminator import Discriminator
from trephine_models.cmlcgan.generator import network_input
from trephine_models.cmlcgan.presets import Preset
from trephine_models.training import losses
from trephine_models.training.muon import Muon

BETAS = (0.9, 0.99)
EARLY_HEAD_WEIGHT = 0.15


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's, but for the added losses and the decay."""

    steps: int
    learning_rate: float = 2e-4
    adversary: bool = True
    rare_class_losses: bool = True
    decay: bool = True
    """Lower the learning rate to zero along a half cosine."""
    freeze_statistics: bool = False
    """Keep batch normalisation as it is, as fine-tuning on a few regions should."""
    twins: bool = False
    """Ask for the same maps from the two views of each crop, which `Batches.twins` gives."""
    muon: bool = False
    """Train the generator with Muon, which needs fewer steps than Adam when it starts afresh."""


class Trainer:
    """Trains any network that gives a list of logits, the last of which is its prediction."""

    def __init__(self, network: nn.Module, preset: Preset, schedule: Schedule, device: str = "cpu") -> None:
        self.preset, self.schedule, self.device, self.step = preset, schedule, device, 0
        self.regions = [index for index, name in enumerate(preset.maps) if name in losses.REGION_MAPS]
        self.network, self.discriminator = network, Discriminator(len(self.regions), preset.widths[0] // 2)
        self.both = nn.ModuleDict({"generator": network, "discriminator": self.discriminator})
        self.both.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            name: torch.optim.Adam(part.parameters(), schedule.learning_rate, BETAS, fused=True)
            for name, part in self.both.items()
        }
        if schedule.muon:
            self.optimisers["generator"] = Muon(network.parameters(), schedule.learning_rate)
        self.scaler = torch.amp.GradScaler(enabled=device == "cuda")

    def run(self, batches: Callable[[int], tuple[NDArray[np.uint8], NDArray[np.uint8]]]) -> Iterator[float]:
        """Take the steps that are left, and yield the generator's loss after each."""
        while self.step < self.schedule.steps:
            self._prepare()
            pixels, maps = (torch.from_numpy(array).to(self.device) for array in batches(self.step))
            targets, known = (maps.permute(0, 3, 1, 2) / 255).chunk(2, dim=1)
            loss = self._learn(network_input(pixels), targets.contiguous(), known.contiguous())
            self.step += 1
            yield loss

    def _prepare(self) -> None:
        self.both.train()
        if self.schedule.freeze_statistics:
            self.network.eval()
        rate = self.schedule.learning_rate
        if self.schedule.decay:
            rate *= min((self.step + 1) / 30, 1) * (1 + math.cos(math.pi * self.step / self.schedule.steps)) / 2
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = rate

    def _learn(self, images: Tensor, targets: Tensor, known: Tensor) -> float:
        true, labelled = targets[:, self.regions], known[:, self.regions]
        with torch.autocast("cuda", torch.float16, enabled=self.device == "cuda"):
            loss, drawn = self._attempt(images, targets, known)
            if self.schedule.adversary:
                loss = loss + losses.verdict_loss(self.discriminator(images, drawn * labelled), real=True)
                doubt = losses.verdict_loss(self.discriminator(images, true * labelled), real=True)
                doubt = doubt + losses.verdict_loss(self.discriminator(images, drawn.detach() * labelled), real=False)
        self._descend("generator", loss)
        if self.schedule.adversary:
            self._descend("discriminator", doubt)
        self.scaler.update()
        return loss.item()

    def _attempt(self, images: Tensor, targets: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """The generator's loss without the adversary, and the regions that it drew."""
        heads = [logits.float().contiguous() for logits in self.network(images)]
        loss = losses.twin_loss(heads[-1], self.preset.maps) if self.schedule.twins else images.new_zeros(())
        for logits in heads:
            drawn = torch.sigmoid(logits[:, self.regions])
            error = losses.l1_loss(drawn, targets[:, self.regions], known[:, self.regions])
            if self.schedule.rare_class_losses:
                error = error + losses.rare_class_loss(logits, targets, known, self.preset.maps)
            loss = loss + error * (1 if logits is heads[-1] else EARLY_HEAD_WEIGHT)
        return loss, drawn

    def _descend(self, part: str, loss: Tensor) -> None:
        self.optimisers[part].zero_grad()
        self.scaler.scale(loss).backward(inputs=list(self.both[part].parameters()))
        self.scaler.step(self.optimisers[part])

    def checkpoint(self) -> bytes:
        """All that resuming needs, as safetensors."""
        tensors = {f"weights/{name}": value for name, value in self.both.state_dict().items()}
        for part, optimiser in self.optimisers.items():
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{part}/{index}/{name}": value for name, value in state.items()}
        tensors["step"] = torch.tensor(self.step)
        return safetensors.torch.save({name: value.cpu().contiguous() for name, value in tensors.items()})

    def resume(self, checkpoint: bytes) -> None:
        tensors = safetensors.torch.load(checkpoint)
        self.step = int(tensors.pop("step"))
        self.both.load_state_dict({k.removeprefix("weights/"): v for k, v in tensors.items() if "weights/" in k})
        for part, optimiser in self.optimisers.items():
            stored = optimiser.state_dict()
            parameters = list(self.both[part].parameters())
            for key, value in tensors.items():
                if key.startswith(f"{part}/"):
                    _, index, name = key.split("/")
                    # The fused optimiser reads its moments in the memory order of their parameter.
                    ordered = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
                    stored["state"].setdefault(int(index), {})[name] = ordered
            optimiser.load_state_dict(stored)
