"""Pasting rare things, megakaryocytes, bone, tears and dirt, into other marrow."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from trephine_models.cmlcgan.presets import Preset
from trephine_models.simulator.canvas import Canvas
from trephine_models.stains import STAINS, WHITE, Floats, Rgb, from_density, optical_density
from trephine_models.training.augment import posed
from trephine_models.training.samples import Sample

MARGIN_UM = 12
CLEAR_DENSITY = 0.1
AGAINST_CHANCE = 0.5
"""That a cell is laid against fat or bone, lest a network learn from fatty marrow that none is ever found there."""


@dataclass(frozen=True)
class Cutting:
    """One megakaryocyte, in the middle of a little of its surroundings."""

    sample: Sample
    """Its megakaryocyte map holds this cell alone."""
    radius_um: float
    tone: Floats
    """The `tone` of the section that it came from."""


def tone(pixels: Rgb) -> Floats:
    """Optical density of the stained pixels, per channel."""
    density = optical_density(pixels[::4, ::4]).reshape(-1, 3)
    return np.asarray(density[density[:, 1] >= min(0.12, density[:, 1].max())].mean(axis=0) + 0.03, np.float32)


def megakaryocyte_cuttings(sample: Sample, preset: Preset) -> list[Cutting]:
    """Each whole megakaryocyte that touches no other."""
    channel = preset.maps.index("megakaryocyte")
    mask = (sample.targets[..., channel] > 127) & (sample.known[..., channel] > 127)
    cells, _ = ndimage.label(mask)
    margin, cuttings = round(MARGIN_UM / preset.map_pixel_size_um), []
    for number, (rows, columns) in enumerate(ndimage.find_objects(cells), 1):
        box = columns.start - margin, rows.start - margin, columns.stop + margin, rows.stop + margin
        if min(box) < 0 or box[2] > mask.shape[1] or box[3] > mask.shape[0]:
            continue
        part, own = sample.part(*box), cells[box[1] : box[3], box[0] : box[2]] == number
        part.targets[..., channel] *= ndimage.binary_dilation(own)
        radius = float(np.sqrt(own.sum() / np.pi) * preset.map_pixel_size_um)
        if 2 * radius > 0.6 * (max(own.shape) - 2 * margin) * preset.map_pixel_size_um:
            cuttings.append(Cutting(part, radius, tone(sample.pixels)))
    return cuttings


def paste(rng: np.random.Generator, host: Sample, guest: Sample, where: Floats, guest_tone: Floats) -> Sample:
    """Lay `guest` over `host` of the same size, by `where` (0 to 1, per map pixel), stained much like the host."""
    gain = _roughly(rng, tone(host.pixels) / guest_tone)
    density = optical_density(guest.pixels) * (gain * rng.lognormal(0, 0.06, 3)).astype(np.float32)
    return _laid(rng, host, Sample(from_density(density), guest.maps), where)


def _roughly(rng: np.random.Generator, gain: Floats | np.floating) -> Floats:
    """Most of a gain in stain, within limits and give or take."""
    return np.asarray(np.clip(gain, 0.4, 2.5) ** rng.uniform(0.6, 1) * rng.lognormal(0, 0.12), np.float32)


def _laid(rng: np.random.Generator, host: Sample, guest: Sample, where: Floats) -> Sample:
    soft = cv2.GaussianBlur(cv2.resize(where, guest.pixels.shape[1::-1]), (0, 0), rng.uniform(0.4, 1.2))
    blended = np.asarray(cv2.blendLinear(guest.pixels, host.pixels, soft, 1 - soft), np.uint8)
    return Sample(blended, np.where(where[..., None] > 0.5, guest.maps, host.maps))


def _shades(density: Floats) -> Floats:
    """Of cytoplasm and of nuclei, among some pixels' densities."""
    ordered = density[np.argsort(density[:, 0])].clip(0.01)
    pale, dark = ordered[len(ordered) // 8 : len(ordered) // 2 + 1], ordered[len(ordered) * 9 // 10 :]
    return np.stack([pale.mean(axis=0), dark.mean(axis=0)])


def _blended_in(rng: np.random.Generator, guest: Sample, cell: Floats, host: Sample, strength: float) -> Sample:
    """In the hues of `host`, and as sharp. Otherwise a network learns that what is off-colour or blurred is wanted."""
    density, around = optical_density(guest.pixels), optical_density(host.pixels[::3, ::3]).reshape(-1, 3)
    inside = cv2.resize(cell, density.shape[1::-1]) >= cell.max() / 2
    own, wanted = _shades(density[inside]), _shades(around[around[:, 1] >= min(0.15, around[:, 1].max())])
    hues = (wanted / wanted.sum(axis=1, keepdims=True)) / (own / own.sum(axis=1, keepdims=True))
    # The darkest thing in marrow without cells is no nucleus, so nuclei follow it only a little.
    hues = hues.clip([[0.5], [0.9]], [[2], [1.1]])
    pale, dark = hues ** rng.uniform(0.6, 1) * rng.lognormal(0, (0.08, 0.02, 0.03), (2, 3))
    nuclear = np.clip((density[..., :1] - own[0, 0]) / (own[1, 0] - own[0, 0] + 0.05), 0, 1)
    density += rng.uniform(0.2, 1.6) * (density - cv2.GaussianBlur(density, (0, 0), 0.8))
    return Sample(from_density(density * strength * (pale + nuclear * (dark - pale))), guest.maps)


def _bent(rng: np.random.Generator, sample: Sample, radius_px: float) -> Sample:
    """Smoothly out of shape, so that a few real cells give many."""
    side = sample.maps.shape[0]
    knots = max(round(side / radius_px), 2)
    shift = rng.normal(0, rng.uniform(0.04, 0.2) * radius_px, (knots, knots, 2)).astype(np.float32)

    def moved(planes: Rgb, scale: int, interpolation: int) -> Rgb:
        size = side * scale
        grid = np.dstack(np.meshgrid(np.arange(size, dtype=np.float32), np.arange(size, dtype=np.float32)))
        grid += cv2.resize(shift * scale, (size, size), interpolation=cv2.INTER_CUBIC)
        bent = cv2.remap(planes, grid[..., 0], grid[..., 1], interpolation, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(bent, np.uint8)

    return Sample(moved(sample.pixels, sample.scale, cv2.INTER_CUBIC), moved(sample.maps, 1, cv2.INTER_LINEAR))


def paste_megakaryocytes(rng: np.random.Generator, host: Sample, cuttings: list[Cutting], preset: Preset) -> None:
    """Paste one cell, or a few that touch, into the marrow of `host`."""
    channel, side = preset.maps.index("megakaryocyte"), host.maps.shape[0]
    solid = [preset.maps.index(name) for name in ("megakaryocyte", "bone", "adipocyte") if name in preset.maps]
    room = cv2.distanceTransform((host.targets[..., solid].max(axis=2) < 128).view(np.uint8), cv2.DIST_L2, 3)
    at, last_radius = rng.uniform(0.15, 0.85, 2) * side, 0.0
    for _ in range(rng.choice([1, 1, 2, 3, 4])):
        cutting = cuttings[rng.integers(len(cuttings))]
        zoom = max(np.exp(rng.uniform(np.log(0.75), np.log(1.7))), 7.5 / cutting.radius_um)
        radius = cutting.radius_um * zoom / preset.map_pixel_size_um
        if last_radius:
            turn = rng.uniform(0, 2 * np.pi)
            at = at + (radius + last_radius) * rng.uniform(0.9, 1.15) * np.array([np.cos(turn), np.sin(turn)])
        elif rng.random() < AGAINST_CHANCE and len(places := np.argwhere(np.abs(room / radius - 0.85) < 0.2)):
            at = places[rng.integers(len(places)), ::-1]
        last_radius, reach = radius, int(1.7 * radius)
        height, width = cutting.sample.maps.shape[:2]
        guest = _bent(rng, posed(rng, cutting.sample, (width / 2, height / 2), 2 * reach, zoom), radius)
        left, top = (int(v) - reach for v in at)
        if min(left, top) < -reach or max(left, top) > side - reach:
            continue
        guest = guest.part(-left, -top, side - left, side - top)
        left, top = max(left, 0), max(top, 0)
        rows, columns = guest.maps.shape[:2]
        under = host.part(left, top, left + columns, top + rows)
        cell = (guest.targets[..., channel] / np.float32(255)).astype(np.float32)
        if (cell * under.targets[..., solid].max(axis=2)).sum() >= 0.3 * 255 * cell.sum():
            continue
        # What lies alone on glass is dirt.
        glass = optical_density(under.pixels[:: host.scale, :: host.scale])[..., 1] < CLEAR_DENSITY
        if (cell * glass).sum() > 0.6 * cell.sum():
            continue
        # A rim of the cell's own surroundings keeps the edge real, and the seam away from it.
        rim = 2 * round(rng.choice([0, 0, 1, 2]) / preset.map_pixel_size_um) + 1
        where = cv2.dilate(cell, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (rim, rim)))
        where = np.asarray(where * (under.targets[..., channel] < 128), np.float32)
        strength = float(_roughly(rng, tone(host.pixels).sum() / cutting.tone.sum()))
        pasted = _laid(rng, under, _blended_in(rng, guest, cell, host, strength), where)
        scale = host.scale
        host.maps[top : top + rows, left : left + columns] = pasted.maps
        host.pixels[top * scale : (top + rows) * scale, left * scale : (left + columns) * scale] = pasted.pixels


def torn(rng: np.random.Generator, host: Sample, preset: Preset) -> Sample:
    """With a ragged crack or bay of bare glass, which goes around large objects and whole nuclei."""
    canvas = Canvas(rng, (host.maps.shape[0], host.maps.shape[1]), preset.map_pixel_size_um)
    course = canvas.noise(rng.uniform(60, 160)) + rng.uniform(0.05, 0.2) * canvas.noise(14) + 0.05 * canvas.noise(4)
    course = np.abs(course) if rng.random() < 0.7 else course
    target = dict(zip(preset.maps, host.targets.transpose(2, 0, 1), strict=True))
    spared = (target["megakaryocyte"] > 0) | (target["adipocyte"] > 0) | (target["nucleus"] > 0)
    spared |= host.known[..., preset.maps.index("adipocyte")] < 128
    where = (course < np.quantile(course, rng.uniform(0.1, 0.45))) & ~ndimage.binary_dilation(spared, iterations=2)
    # Most cells in the way of a tear are lost, and a few float in it.
    lost, count = ndimage.label(~where)
    small = np.bincount(lost.ravel()) * preset.map_pixel_size_um**2 < 400
    where |= (small & (rng.random(count + 1) < 0.9))[lost]
    glass = Sample(np.full_like(host.pixels, WHITE), np.zeros_like(host.maps))
    glass.known[:] = 255
    return paste(rng, host, glass, where.astype(np.float32), tone(host.pixels))


def soiled(rng: np.random.Generator, host: Sample, preset: Preset) -> Sample:
    """With a speck of dirt or of precipitated stain on its glass or in a fat cell, which changes no label."""
    density, pixel_um = optical_density(host.pixels), preset.pixel_size_um
    room_um = cv2.distanceTransform((density[..., 1] < CLEAR_DENSITY).view(np.uint8), cv2.DIST_L2, 5) * pixel_um
    radius_um = rng.uniform(4.5, 18)
    places = np.argwhere(room_um > radius_um + 2)
    if not len(places):
        return host
    canvas, (row, column) = Canvas(rng, density.shape[:2], pixel_um), places[rng.integers(len(places))]
    rows, columns = np.ogrid[: density.shape[0], : density.shape[1]]
    away = np.hypot(rows - row, (columns - column) * rng.lognormal(0, 0.25)) * pixel_um / radius_um
    away = away + rng.uniform(0.05, 0.3) * canvas.noise(radius_um) + rng.uniform(0, 0.1) * canvas.noise(3)
    grain = np.exp(rng.uniform(0.05, 0.35) * canvas.noise(rng.uniform(1.5, 6)))
    speck = cv2.GaussianBlur(((away < 1) * grain).astype(np.float32), (0, 0), rng.uniform(0.3, 1.2) / pixel_um)
    colour = STAINS[0] + rng.uniform(0, 0.6) * STAINS[1] if rng.random() < 0.5 else rng.uniform(0.45, 0.7, 3)
    density += speck[..., None] * (colour * rng.uniform(0.35, 1.3)).astype(np.float32)
    return Sample(from_density(density), host.maps)
