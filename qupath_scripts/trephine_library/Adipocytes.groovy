package trephine_library

import groovy.transform.CompileStatic
import ij.gui.PolygonRoi
import ij.gui.Roi
import ij.gui.Wand
import ij.plugin.filter.EDM
import ij.plugin.filter.GaussianBlur
import ij.plugin.filter.MaximumFinder
import ij.process.Blitter
import ij.process.ByteProcessor
import ij.process.ColorProcessor
import ij.process.FloatProcessor
import ij.process.FloodFiller
import ij.process.ImageProcessor
import org.locationtech.jts.geom.Coordinate
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.prep.PreparedGeometry
import org.locationtech.jts.geom.prep.PreparedGeometryFactory
import org.locationtech.jts.simplify.DouglasPeuckerSimplifier
import qupath.lib.images.servers.ImageServer
import qupath.lib.regions.RegionRequest
import qupath.lib.roi.GeometryTools

import java.awt.Rectangle
import java.awt.image.BufferedImage

/** Finds fat with ImageJ: threshold, watershed, smoothing, then filters on size and circularity. */
@CompileStatic
class Adipocytes {
    /** Fine enough to keep the membrane between two adipocytes, and the same for every scanner. */
    private static final double PIXEL_UM = 0.5d
    private static final int TILE_PX = 2048
    /** Fat is darker than glass by no more than this share of what its surroundings are, or than a camera's noise. */
    private static final double SHARE_OF_SURROUNDINGS = 0.6d, SURROUNDINGS_UM = 60d, NOISE = 0.04d
    private static final double THREAD_UM = 4d
    /** A waist splits a region only if both sides are this much wider in radius, so ragged cells stay whole. */
    private static final double WAIST_UM = 3d
    /** Darker specks within a bright region, up to this area, are debris. They would each start a false split. */
    private static final double SPECK_UM2 = 150d
    private static final int SMOOTHING_ITERATIONS = 50, SMOOTHING_COUNT = 5

    private final ImageServer<BufferedImage> server
    private final double[] glass
    private final double downsample, imagePixelUm, maxDarkness, minAreaUm2, maxAreaUm2, minCircularity

    Adipocytes(ImageServer<BufferedImage> server, double[] glass, Map settings) {
        this.server = server
        this.glass = glass
        imagePixelUm = server.getPixelCalibration().getAveragedPixelSizeMicrons()
        downsample = PIXEL_UM / imagePixelUm
        maxDarkness = settings.maxDarkness as double
        minAreaUm2 = settings.minAreaUm2 as double
        maxAreaUm2 = settings.maxAreaUm2 as double
        minCircularity = settings.minCircularity as double
    }

    /** The whole outline of each adipocyte that overlaps `region` by over a square micrometre. */
    List<Geometry> find(Geometry region) {
        PreparedGeometry prepared = PreparedGeometryFactory.prepare(region)
        int side = (int) Math.round(TILE_PX * downsample)
        // As wide as the largest adipocyte, so that each is whole in the tile that holds its centre.
        int margin = (int) Math.ceil(2d * Math.sqrt(maxAreaUm2 / Math.PI) / imagePixelUm)
        Rectangle reach = GeometryTools.geometryToShape(region.getEnvelope()).getBounds()
        reach.grow(margin >> 1, margin >> 1)
        reach = reach.intersection(new Rectangle(server.getWidth(), server.getHeight()))
        List<Rectangle> tiles = []
        for (int y = (int) reach.getMinY(); y < reach.getMaxY(); y += side) {
            for (int x = (int) reach.getMinX(); x < reach.getMaxX(); x += side) {
                int grown = side + 2 * margin
                if (prepared.intersects(GeometryTools.createRectangle(x - margin, y - margin, grown, grown)))
                    tiles.add(new Rectangle(x, y, side, side).intersection(reach))
            }
        }
        List<List<Geometry>> found = Workers.map(tiles) { Rectangle tile -> inTile(tile, margin) }
        found.collectMany { it }.findAll {
            prepared.contains(it) ||
                prepared.intersects(it) && region.intersection(it).getArea() * imagePixelUm * imagePixelUm > 1d
        }.toList()
    }

    private List<Geometry> inTile(Rectangle tile, int margin) {
        Rectangle window = new Rectangle(tile)
        window.grow(margin, margin)
        window = window.intersection(new Rectangle(server.getWidth(), server.getHeight()))
        ByteProcessor mask = threshold(window)
        ImageProcessor bright = mask.duplicate()
        removeThreads(mask)
        mask.copyBits(bright, 0, 0, Blitter.AND)
        fillSpecks(mask)
        def distances = new EDM().makeFloatEDM(mask, 0, false)
        ByteProcessor basins = new MaximumFinder().findMaxima(
            distances, WAIST_UM / PIXEL_UM, ImageProcessor.NO_THRESHOLD, MaximumFinder.SEGMENTED, false, true)
        if (basins == null)  // ImageJ's answer to being interrupted.
            throw new InterruptedException()
        mask.copyBits(basins, 0, 0, Blitter.AND)

        List<Geometry> found = []
        eachRegion(mask, 255) { PolygonRoi outline ->
            Rectangle bounds = outline.getBounds()
            double boxUm2 = bounds.getWidth() * bounds.getHeight() * PIXEL_UM * PIXEL_UM
            if (boxUm2 < minAreaUm2 || boxUm2 > 4d * maxAreaUm2)
                return
            Geometry shape = inImage(smoothed(outline), window, mask)
            double areaUm2 = shape.getArea() * imagePixelUm * imagePixelUm
            double circularity = 4d * Math.PI * shape.getArea() / (shape.getLength() * shape.getLength())
            if (areaUm2 >= minAreaUm2 && areaUm2 <= maxAreaUm2 && circularity >= minCircularity &&
                tile.contains(shape.getCentroid().getX(), shape.getCentroid().getY()))
                found.add(shape)
        }
        found
    }

    /** The pixels that are nearly as bright as glass. The paler the tissue around them, the nearer they must be. */
    private ByteProcessor threshold(Rectangle window) {
        def request = RegionRequest.createInstance(server.getPath(), Math.max(1d, downsample),
            (int) window.getX(), (int) window.getY(), (int) window.getWidth(), (int) window.getHeight())
        ImageProcessor image = new ColorProcessor(server.readRegion(request))
        if (downsample < 1d) {
            image.setInterpolationMethod(ImageProcessor.BILINEAR)
            image = image.resize((int) (image.getWidth() / downsample), (int) (image.getHeight() / downsample))
        }
        FloatProcessor darkness = new FloatProcessor(image.getWidth(), image.getHeight())
        for (int i = 0; i < darkness.getPixelCount(); i++) {
            int rgb = image.get(i)
            double red = (rgb >> 16 & 0xff) / glass[0], green = (rgb >> 8 & 0xff) / glass[1]
            darkness.setf(i, (float) (1d - Math.min(red, Math.min(green, (rgb & 0xff) / glass[2]))))
        }
        ImageProcessor around = darkness.duplicate()
        new GaussianBlur().blurGaussian(around, SURROUNDINGS_UM / PIXEL_UM)
        ByteProcessor mask = new ByteProcessor(image.getWidth(), image.getHeight())
        for (int i = 0; i < mask.getPixelCount(); i++)
            if (darkness.getf(i) <= Math.max(NOISE, Math.min(maxDarkness, SHARE_OF_SURROUNDINGS * around.getf(i))))
                mask.set(i, 255)
        mask
    }

    /** Takes away the gaps between cells, which would hang on an adipocyte as threads. */
    private static void removeThreads(ByteProcessor mask) {
        double radius = THREAD_UM / 2d / PIXEL_UM
        for (int kept : [255, 0]) {
            FloatProcessor distances = new EDM().makeFloatEDM(mask, (byte) (255 - kept), false)
            for (int i = 0; i < mask.getPixelCount(); i++)
                mask.set(i, distances.getf(i) > radius ? kept : 255 - kept)
        }
    }

    private static void fillSpecks(ByteProcessor mask) {
        mask.setValue(255)
        eachRegion(mask, 0) { PolygonRoi outline ->
            Rectangle bounds = outline.getBounds()
            if (bounds.getWidth() * bounds.getHeight() * PIXEL_UM * PIXEL_UM <= SPECK_UM2)
                mask.fill(outline)
        }
    }

    /** Visits the outer outline of each region of `value`. Dark ones join at corners, bright ones do not. */
    private static void eachRegion(ByteProcessor mask, int value, Closure visit) {
        ImageProcessor unvisited = mask.duplicate()
        unvisited.setValue(128)
        Wand wand = new Wand(unvisited)
        FloodFiller filler = new FloodFiller(unvisited)
        for (int y = 0; y < mask.getHeight(); y++) {
            for (int x = 0; x < mask.getWidth(); x++) {
                if (unvisited.get(x, y) != value)
                    continue
                wand.autoOutline(x, y, 0d, value == 0 ? Wand.EIGHT_CONNECTED : Wand.FOUR_CONNECTED)
                visit.call(new PolygonRoi(wand.xpoints, wand.ypoints, wand.npoints, Roi.TRACED_ROI))
                if (value == 0)
                    filler.fill8(x, y)
                else
                    filler.fill(x, y)
            }
        }
    }

    /** ImageJ's dilation with a count of 5 only fills notches. On the whole tile it would heal the splits. */
    private static PolygonRoi smoothed(PolygonRoi outline) {
        ByteProcessor mask = (ByteProcessor) outline.getMask().duplicate()
        for (int i = 0; i < SMOOTHING_ITERATIONS; i++) {
            byte[] before = (byte[]) mask.getPixelsCopy()
            mask.dilate(SMOOTHING_COUNT, 0)
            if (Arrays.equals(before, (byte[]) mask.getPixels()))
                break
        }
        List<PolygonRoi> parts = []
        eachRegion(mask, 255) { PolygonRoi part -> parts.add(part) }
        parts[0].setLocation(outline.getXBase() + parts[0].getXBase(), outline.getYBase() + parts[0].getYBase())
        parts[0]
    }

    /** Without the staircase of pixels, which would lengthen the perimeter by a quarter. */
    private static Geometry inImage(PolygonRoi outline, Rectangle window, ByteProcessor mask) {
        double across = window.getWidth() / mask.getWidth(), down = window.getHeight() / mask.getHeight()
        def points = outline.getPolygon()
        Coordinate[] ring = new Coordinate[points.npoints + 1]
        for (int i = 0; i < ring.length; i++) {
            int at = i % points.npoints
            ring[i] = new Coordinate(
                window.getX() + points.xpoints[at] * across, window.getY() + points.ypoints[at] * down)
            GeometryTools.getDefaultFactory().getPrecisionModel().makePrecise(ring[i])
        }
        DouglasPeuckerSimplifier.simplify(GeometryTools.getDefaultFactory().createPolygon(ring), across)
    }
}
