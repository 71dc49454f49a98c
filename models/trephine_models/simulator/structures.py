"""The large things in simulated marrow: glass, trabeculae, tears, sinuses and adipocytes."""

import numpy as np

from trephine_models.labels import Labels, Mask
from trephine_models.simulator.canvas import Canvas


def add_glass(canvas: Canvas, margin_um: float) -> Mask:
    """Leave a ragged margin of glass around the tissue. Returns the tissue."""
    width, height = canvas.size_um
    inward = np.minimum(np.minimum(canvas.x, width - canvas.x), np.minimum(canvas.y, height - canvas.y))
    if margin_um:
        canvas.free &= inward + margin_um * (0.2 * canvas.noise(120) + 0.04 * canvas.noise(12)) > margin_um
    return canvas.free.copy()


def add_bone(canvas: Canvas, labels: Labels, share: float) -> None:
    if share <= 0:
        return
    rng = canvas.rng
    ridge = np.abs(canvas.noise(420)) + 0.3 * canvas.noise(260) + 0.01 * canvas.noise(25)
    bone = (ridge < np.quantile(ridge[::4, ::4], share)) & canvas.free
    depth = canvas.depth(bone)
    lamellae = np.sin((depth + 2 * canvas.noise(40)) * rng.uniform(0.7, 1.6)) * rng.uniform(0.01, 0.09)
    tone = 1 + lamellae + rng.uniform(0.02, 0.1) * canvas.noise(45) + rng.uniform(0.01, 0.06) * canvas.noise(1, 5)
    cement = np.exp(-((canvas.noise(90) * 25) ** 2)) * rng.uniform(0, 0.3)
    canvas.paint(bone, rng.uniform(0, 0.22) * tone + cement, rng.uniform(0.35, 1.3) * tone, rng.uniform(0, 0.2))
    for x, y in rng.uniform(0, canvas.size_um, (int(canvas.size_um.prod() / rng.uniform(1500, 5000)), 2)):
        window = canvas.window(x, y, 9)
        if depth[window].min() > 0:
            lacuna = canvas.blob(window, x, y, rng.uniform(2.2, 4), rng.uniform(1.2, 3), 0.05)
            canvas.stain[window][lacuna < 1] *= rng.uniform(0.1, 0.7)
            canvas.stain[window][lacuna < rng.uniform(0.2, 0.8)] = (rng.uniform(1, 2), 0.4, 0)
    labels.bone[:] = bone
    # Marrow often shrinks away from bone in processing.
    canvas.free &= ~bone & (canvas.depth(~bone) > rng.uniform(0, 12) * canvas.noise(150))


def add_tears(canvas: Canvas, share: float) -> None:
    if share > 0:
        crack = np.abs(canvas.noise(220) + 0.1 * canvas.noise(22) + 0.03 * canvas.noise(6)) + 0.15 * canvas.noise(130)
        canvas.free &= crack > np.quantile(crack[::4, ::4], share)


def add_sinuses(canvas: Canvas, per_mm2: float) -> Mask:
    """Thin-walled vessels that hold plasma or nothing. Returns the parts that red cells may fill."""
    rng, blood = canvas.rng, np.zeros(canvas.shape, bool)
    for x, y in rng.uniform(0, canvas.size_um, (rng.poisson(per_mm2 * canvas.size_um.prod() / 1e6), 2)):
        radius, plasma = rng.uniform(9, 34), rng.random() < 0.5
        window = canvas.window(x, y, 3.5 * radius)
        reach = canvas.blob(window, x, y, radius, rng.uniform(1.2 if plasma else 3, 6), 0.13)
        inside = (reach < 1) & canvas.free[window]
        fill = rng.uniform(0.15, 0.9) if plasma else 0.02
        tone = 1 + rng.uniform(0.02, 0.25) * rng.standard_normal(int(inside.sum()))
        canvas.stain[window][inside] = np.outer(tone, (0.06 * fill, fill, 0))
        canvas.stain[window][inside & ((1 - reach) * radius < 0.9)] = (0.25, 0.9, 0)
        blood[window] |= inside & (reach < 0.9) & (rng.random() < 0.75)
        canvas.free[window] &= ~inside
    return blood


def add_adipocytes(canvas: Canvas, labels: Labels, share: float, radius_um: float) -> None:
    """Add adipocytes until they take `share` of the free space. Crowded ones flatten against each other."""
    rng = canvas.rng
    nearest = np.full(canvas.shape, np.inf, np.float32)
    second, owner = nearest.copy(), np.zeros(canvas.shape, np.int32)
    goal, covered = share * canvas.free.sum(), 0
    placed = np.empty((0, 3))
    spacing = 1.0 - 0.42 * share
    for x, y in rng.uniform(0, canvas.size_um, (int(canvas.size_um.prod() / 40), 2)):
        if covered >= goal:
            break
        radius = float(np.clip(radius_um * rng.lognormal(0, 0.28), 11, 65))
        crowded = np.hypot(placed[:, 0] - x, placed[:, 1] - y) < spacing * (placed[:, 2] + radius)
        if crowded.any() or not canvas.free[canvas.window(x, y, 0.7 * radius)].all():
            continue
        placed = np.vstack([placed, (x, y, radius)])
        window = canvas.window(x, y, 1.5 * radius + 4)
        beyond = (canvas.blob(window, x, y, radius, 1 + rng.beta(1, 3.5), 0.025) - 1) * radius
        covered += int(((beyond < 0) & (nearest[window] >= 0) & canvas.free[window]).sum())
        owner[window][beyond < nearest[window]] = len(placed)
        second[window] = np.minimum(second[window], np.maximum(nearest[window], beyond))
        nearest[window] = np.minimum(nearest[window], beyond)
    fat = canvas.free & (nearest < 0)
    wall_um = rng.uniform(0.6, 1.6) * (1 + 0.3 * canvas.noise(15))
    wall = fat & ((canvas.depth(fat) < wall_um) | (second < nearest + wall_um))
    strength = rng.uniform(0.3, 1) * (1 + 0.45 * canvas.noise(14))
    smear = max(rng.uniform(-0.07, 0.07), 0) * canvas.noise(9, 25)
    canvas.paint(fat, smear, 0.5 * smear)
    canvas.paint(wall, 0.2 * strength, 0.8 * strength)
    labels.adipocytes[:] = np.where(fat & ~wall, owner, 0)
    canvas.free &= ~fat
