"""A network in PyTorch, on any of its devices."""

import threading
from concurrent.futures import Future

import torch
from torch import Tensor, nn

from trephine_models.cmlcgan.generator import network_input
from trephine_models.stains import Rgb

BATCH_PX = 4 * 1792**2
"""Four tiles, or all the waiting windows of second looks."""


class TorchRuntime:
    """Any number of threads may call it. The tiles that gather while the device is busy go through as one batch."""

    def __init__(self, network: nn.Module, device: str, *, float32: bool = False) -> None:
        self._device, self._half = device, device == "cuda" and not float32
        self._network = network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._waiting: dict[Future[Tensor], Tensor] = {}
        self._turn = threading.Lock()
        self._batch_px = BATCH_PX

    def __call__(self, pixels: Rgb) -> list[Rgb]:
        image, maps = torch.tensor(pixels), Future[Tensor]()
        self._waiting[maps] = image.pin_memory() if self._device == "cuda" else image
        with self._turn:
            while not maps.done():
                self._run_batch(maps)
        return list(maps.result().cpu().numpy())

    def _run_batch(self, own: Future[Tensor]) -> None:
        shape = self._waiting[own].shape
        others = [maps for maps, image in list(self._waiting.items()) if maps is not own and image.shape == shape]
        image_px = shape[0] * shape[1]
        batch = [own, *others][: max(self._batch_px // image_px, 1)]
        try:
            drawn = self._predict([self._waiting[maps] for maps in batch])
        except torch.OutOfMemoryError as error:
            self._batch_px = len(batch) * image_px // 2
            if len(batch) > 1:
                return
            del self._waiting[own]
            raise MemoryError("the GPU is out of memory") from error
        for maps, result in zip(batch, drawn, strict=True):
            del self._waiting[maps]
            maps.set_result(result)

    @torch.inference_mode()
    def _predict(self, images: list[Tensor]) -> Tensor:
        batch = torch.stack([image.to(self._device, non_blocking=self._device == "cuda") for image in images])
        with torch.autocast("cuda", torch.float16, enabled=self._half):
            logits = self._network(network_input(batch))[-1]
        return (torch.sigmoid(logits.float()) * 255).round().to(torch.uint8).contiguous()
