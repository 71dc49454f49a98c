"""The `network` detector: one pass of CMLcGAN over the ROIs finds all classes."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.detection.engine import Engine
from trephine.detection.megakaryocytes import Evidence, complete_megakaryocytes, gather_evidence
from trephine.detection.pieces import cut_pieces, join_pieces
from trephine.detection.shaping import shape_objects
from trephine.detection.tiles import BLOCK_UM, Tile, block_px, plan_tiles
from trephine.errors import SlideError
from trephine.objects import classes
from trephine.objects.batch import Batch, Geometries, valid_areas
from trephine.settings import Settings
from trephine.slides.slide import Rgb, Slide
from trephine_models.cmlcgan.inference import Maps
from trephine_models.cmlcgan.second_look import look_again
from trephine_models.instances.cells import Cells, find_cells
from trephine_models.instances.focus import judge_focus
from trephine_models.instances.regions import separated

MAX_BLURRED_SHARE = 0.6
SCALE_TOLERANCE = 0.03
"""A slide this near to the model's pixel size, or to a whole fraction of it, is read without interpolation."""
_LARGE = classes.MEGAKARYOCYTE, classes.BONE, classes.ADIPOCYTE
"""Where two maps claim a pixel, the earlier class has it."""

_Result = TypeVar("_Result")


@dataclass
class _Found:
    """In one tile."""

    finished: list[Batch] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    at_seam: dict[str, Geometries] = field(default_factory=dict)
    blurred: Geometries = field(default_factory=lambda: np.empty(0, object))
    judged_blocks: int = 0
    seconds: dict[str, float] = field(default_factory=dict)


class NetworkDetector:
    def __init__(
        self,
        engine: Engine,
        slide: Slide,
        pixel_size_um: tuple[float, float],
        colouring: Callable[[Rgb], Rgb],
        settings: Settings,
    ) -> None:
        self._engine, self._slide, self._colouring, self._settings = engine, slide, colouring, settings
        self._preset = engine.weights.preset
        step = self._preset.pixel_size_um / np.array(pixel_size_um)
        whole = np.maximum(step.round(), 1)
        step = np.where(np.abs(whole / step - 1) < SCALE_TOLERANCE, whole, step)
        self._scale = step * self._preset.image_px_per_map_px
        self._pixel_um = float(np.sqrt(np.prod(self._scale * pixel_size_um)))
        width, height = (max(int(side + 1e-6), 1) for side in slide.size_px / self._scale)
        self._size = width, height
        self._decimals = 1 if max(pixel_size_um) < 0.3 else 2
        self.seconds: dict[str, float] = defaultdict(float)
        """Spent on each stage, summed over the threads."""

    def detect(self, area: Geometry, progress: Callable[[int, int], None]) -> Iterator[Batch]:
        """The objects in and near `area`, each once and whole."""
        in_map = shapely.transform(area, lambda points: points / self._scale)
        tiles = plan_tiles(in_map, self._size, self._preset, min(self._settings.tile_um, self._engine.largest_tile_um))
        at_seam: dict[str, list[Geometries]] = defaultdict(list)
        evidence, blurred, judged_blocks = [], [], 0
        progress(0, len(tiles))
        for done, found in enumerate(_in_order(self._find, tiles, self._engine.threads), 1):
            yield from found.finished
            for kind, pieces in found.at_seam.items():
                at_seam[kind].append(pieces)
            evidence += found.evidence
            blurred += list(found.blurred)
            judged_blocks += found.judged_blocks
            for stage, seconds in found.seconds.items():
                self.seconds[stage] += seconds
            progress(done, len(tiles))
        if len(blurred) > MAX_BLURRED_SHARE * judged_blocks:
            raise SlideError(
                f"{self._slide.path}: {len(blurred) / judged_blocks:.0%} of its tissue is blurred. Scan it again in "
                "focus, outline only what is sharp, or check that the pixel size is right."
            )
        for kind, cut in at_seam.items():
            yield self._finished(kind, join_pieces(cut), evidence)
        if blurred:
            patches = shapely.get_parts(shapely.simplify(shapely.union_all(blurred), 0))
            yield self._on_slide(Batch.of(classes.ARTIFACT, patches))

    def _find(self, tile: Tile) -> _Found:
        start = time.thread_time()
        pixels, network = self._read(tile), self._engine.network
        read, before = time.thread_time(), time.perf_counter()
        left, top, right, bottom = (side * self._preset.image_px_per_map_px for side in tile.mirrored)
        maps = network.predict(pixels, (left, top, right, bottom))
        if "megakaryocyte" in maps:
            look_again(network, pixels, maps, tile.own, self._settings.mk_min_area_um2)
        predicted, waited = time.thread_time(), time.perf_counter() - before
        found = self._outline(tile, pixels, maps)
        found.seconds = {"read": read - start, "network": waited, "outline": time.thread_time() - predicted}
        return found

    def _read(self, tile: Tile) -> Rgb:
        left, top, right, bottom = np.multiply(tile.seen, np.tile(self._scale, 2)).tolist()
        width, height = (np.subtract(tile.seen[2:], tile.seen[:2]) * self._preset.image_px_per_map_px).tolist()
        return self._colouring(self._slide.read((left, top, right, bottom), (width, height)))

    def _outline(self, tile: Tile, pixels: Rgb, maps: Maps) -> _Found:
        found, shape = _Found(), next(iter(maps.values())).shape
        free = self._spread(tile.wanted, shape)
        for kind in _LARGE:
            if (name := classes.MAP_NAMES[kind]) not in maps:
                continue
            mask = separated(maps, name, free, self._pixel_um)
            free &= ~mask
            pieces = cut_pieces(mask, tile, self._size)
            found.at_seam[kind] = pieces.at_seam
            if kind == classes.MEGAKARYOCYTE:
                found.evidence.append(gather_evidence(maps, mask, tile, self._size))
            found.finished.append(self._finished(kind, pieces.whole, found.evidence))
        blurred = self._judge_focus(tile, pixels, found)
        if "cell" in maps:
            options = {"threshold": self._settings.nucleus_threshold, "expansion_um": self._settings.cell_expansion_um}
            cells = find_cells(maps, ~free | self._spread(blurred, shape), tile.own, self._pixel_um, **options)
            found.finished.append(self._as_batch(cells, tile))
        return found

    def _finished(self, kind: str, whole: Geometries, evidence: list[Evidence]) -> Batch:
        outlines = shape_objects(kind, whole, self._pixel_um, self._settings)
        if kind == classes.MEGAKARYOCYTE:
            return self._on_slide(complete_megakaryocytes(outlines, evidence, self._pixel_um, self._settings))
        return self._on_slide(Batch.of(kind, outlines))

    def _spread(self, blocks: NDArray[np.bool_], shape: tuple[int, ...]) -> NDArray[np.bool_]:
        side = block_px(self._preset)
        return np.ascontiguousarray(blocks.repeat(side, 1).repeat(side, 0)[: shape[0], : shape[1]])

    def _judge_focus(self, tile: Tile, pixels: Rgb, found: _Found) -> NDArray[np.bool_]:
        judged, blurred = judge_focus(pixels, self._preset.pixel_size_um, BLOCK_UM, self._settings.min_sharpness)
        judged &= tile.wanted[: judged.shape[0], : judged.shape[1]]
        side = block_px(self._preset)
        corners = np.argwhere(judged)[:, ::-1] * side + tile.seen[:2]
        own = ((corners >= tile.core[:2]) & (corners < tile.core[2:])).all(axis=1)
        found.judged_blocks, corners = int(own.sum()), corners[own & blurred[judged]]
        found.blurred = shapely.box(*corners.T, *np.minimum(corners + side, self._size).T)
        return judged & blurred

    def _as_batch(self, cells: Cells, tile: Tile) -> Batch:
        def polygons(vertices: NDArray[np.float32] | None) -> Geometries:
            if vertices is None or not len(vertices):
                return np.full(len(cells.outlines), None)
            return shapely.polygons(np.round((vertices + np.array(tile.seen[:2])) * self._scale, self._decimals))

        outlines = polygons(cells.outlines)
        return Batch(
            classes.MYELOID_CELL, outlines, polygons(cells.nuclei), np.full(len(outlines), np.nan), snapped=True
        )

    def _on_slide(self, batch: Batch) -> Batch:
        def placed(shapes: Geometries) -> Geometries:
            return valid_areas(shapely.transform(shapes, lambda points: points * self._scale))

        plain = batch.kind != classes.MEGAKARYOCYTE
        return Batch(batch.kind, placed(batch.outlines), placed(batch.nuclei), batch.confidence, snapped=plain)


def _in_order(work: Callable[[Tile], _Result], tiles: Iterable[Tile], threads: int) -> Iterator[_Result]:
    """Only a few tiles ahead of the caller, so that results do not pile up."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for tile in tiles:
            pending.append(pool.submit(work, tile))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
