"""A network in PyTorch, on any of its devices."""

import threading

import torch
from torch import Tensor, nn

from trephine_models.cmlcgan.generator import network_input
from trephine_models.stains import Rgb


class TorchRuntime:
    """Any number of threads may call it. One tile is work enough to fill a GPU, so they take turns."""

    def __init__(self, network: nn.Module, device: str, *, float32: bool = False) -> None:
        self._device, self._turn = device, threading.Lock()
        self._half = device == "cuda" and not float32
        self._network = network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def __call__(self, pixels: Rgb) -> list[Rgb]:
        image = torch.tensor(pixels[None])
        if self._device == "cuda":
            image = image.pin_memory()
        try:
            with self._turn:
                maps = self._predict(image.to(self._device, non_blocking=True))
        except torch.OutOfMemoryError as error:
            raise MemoryError("the GPU is out of memory") from error
        return list(maps.cpu().numpy())

    @torch.inference_mode()
    def _predict(self, image: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.float16, enabled=self._half):
            logits = self._network(network_input(image))[-1][0]
        return (torch.sigmoid(logits.float()) * 255).round().to(torch.uint8).contiguous()
