"""Simulated megakaryocytes."""

from dataclasses import dataclass

import numpy as np

from trephine_models.labels import Instances, Labels, Mask
from trephine_models.simulator.canvas import Canvas


@dataclass(frozen=True)
class Megakaryocytes:
    per_mm2: float = 40.0
    radius_um: float = 13.0
    lobes: float = 3.0
    """Mean number in the section."""
    clustering: float = 0.1
    """The chance that a cell lies against an earlier one."""


def draw_megakaryocyte(
    rng: np.random.Generator, radius_um: float, lobes: int, pixel_size_um: float
) -> tuple[Canvas, Mask, Mask]:
    """One cell on a canvas of its own, with its outline and its nucleus."""
    side = int(3.2 * radius_um / pixel_size_um) | 1
    canvas = Canvas(rng, (side, side), pixel_size_um)
    whole, middle = (slice(None), slice(None)), side * pixel_size_um / 2
    reach = canvas.blob(whole, middle, middle, radius_um, 1 + rng.beta(1.2, 3), rng.uniform(0.01, 0.09))
    cell = reach + rng.uniform(0, 0.035) * canvas.noise(1.5) < 1
    grain = rng.uniform(0.02, 0.1) * canvas.noise(0.8) + rng.uniform(0.02, 0.1) * canvas.noise(6)
    rim = rng.uniform(-0.3, 0.2) * np.clip((reach - 0.8) * 5, 0, 1)
    tone = 1 + grain + rim
    canvas.paint(cell, rng.uniform(0.02, 0.36) * tone, rng.uniform(0.65, 1.2) * tone)

    nucleus = np.zeros_like(cell)
    lobe_um = max(radius_um * np.sqrt(rng.uniform(0.16, 0.5) / lobes), 2.4)
    spread = min(lobe_um * rng.uniform(0.7, 1.5) * np.sqrt(lobes - 1) * 0.75, 0.85 * radius_um - lobe_um)
    x, y = middle + rng.normal(0, 0.13 * radius_um, 2)
    turn, darkness, speckle = rng.uniform(0, 7), rng.uniform(0.75, 2.1), rng.uniform(0.12, 0.42)
    chromatin = 1 + speckle * canvas.noise(rng.uniform(0.7, 1.4))
    for _ in range(lobes):
        turn += rng.uniform(0.6, 1.2) * 2 * np.pi / max(lobes, 2.5)
        away = spread * rng.uniform(0.55, 1.1)
        size = lobe_um * rng.uniform(0.75, 1.25)
        lobe = canvas.blob(whole, x + away * np.cos(turn), y + away * np.sin(turn), size, rng.uniform(1, 1.9), 0.06)
        inside = (lobe < 1) & (reach < 0.93)
        membrane = rng.uniform(0.1, 0.6) * ((1 - lobe) * size < 0.7)
        canvas.paint(inside, darkness * rng.uniform(0.7, 1.15) * (chromatin + membrane), rng.uniform(0.3, 0.8))
        nucleus |= inside
    return canvas, cell, nucleus & cell


def add_megakaryocytes(canvas: Canvas, labels: Labels, wanted: Megakaryocytes) -> None:
    rng = canvas.rng
    count = rng.poisson(wanted.per_mm2 * canvas.free.sum() * canvas.pixel_size_um**2 / 1e6)
    placed: list[tuple[float, float, float]] = []
    for _ in range(count):
        radius = float(np.clip(wanted.radius_um * rng.lognormal(0, 0.18), 7, 36))
        patch, cell, nucleus = draw_megakaryocyte(rng, radius, 1 + rng.poisson(wanted.lobes - 1), canvas.pixel_size_um)
        clustered = bool(placed) and rng.random() < wanted.clustering
        for _attempt in range(40):
            x, y = rng.uniform(0, canvas.size_um)
            if clustered:
                near_x, near_y, near_radius = placed[-1 - rng.integers(min(len(placed), 3))]
                turn, away = rng.uniform(0, 2 * np.pi), (radius + near_radius) * rng.uniform(0.9, 1.05)
                x, y = near_x + away * np.cos(turn), near_y + away * np.sin(turn)
            if _place(canvas, labels, patch, cell, nucleus, (x, y), len(placed) + 1):
                placed.append((x, y, radius))
                break


def _place(
    canvas: Canvas, labels: Labels, patch: Canvas, cell: Mask, nucleus: Mask, at: tuple[float, float], number: int
) -> bool:
    side = len(cell)
    left, top = (round(v / canvas.pixel_size_um) - side // 2 for v in at)
    window = slice(top, top + side), slice(left, left + side)
    if min(left, top) < 0 or canvas.free[window].shape != cell.shape:
        return False
    room = cell & canvas.free[window]
    if room.sum() < 0.9 * cell.sum() or (nucleus & ~room).any():
        return False
    instances: Instances = labels.megakaryocytes[window]
    instances[room] = number
    labels.nuclei[window] |= nucleus
    canvas.stain[window][room] = patch.stain[room]
    canvas.free[window] &= ~room
    return True
