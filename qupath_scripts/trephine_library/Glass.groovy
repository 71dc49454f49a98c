package trephine_library

import groovy.transform.CompileStatic
import qupath.lib.awt.common.BufferedImageTools
import qupath.lib.images.servers.ImageServer
import qupath.lib.regions.RegionRequest
import qupath.lib.roi.interfaces.ROI

import java.awt.image.BufferedImage
import java.util.stream.IntStream

/** The colour of bare glass, which is the white point of the stains and the colour of fat. */
@CompileStatic
class Glass {
    private static final int SAMPLE_SIDE_PX = 1024
    /** Glass is bright, and no pinker than a lamp or a camera may make it. */
    private static final int LEAST_GREEN = 140, MOST_PINK = 20
    /** The brightest share of the ROIs, taken to be fat, sinuses and tears where no glass is annotated. */
    private static final double BRIGHTEST_SHARE = 0.02d

    /** Red, green and blue: the median of the `backgrounds`, or without any of the brightest part of the `rois`. */
    static double[] colour(ImageServer<BufferedImage> server, List<ROI> backgrounds, List<ROI> rois) {
        int[] pixels = sample(server, backgrounds ?: rois)
        if (pixels.length == 0)
            throw new Refusal("The ${backgrounds ? 'Background' : 'ROI'} annotations lie outside the scanned image.")
        if (!backgrounds) {
            int[] levels = Arrays.stream(pixels).map { int it -> darkestChannel(it) }.sorted().toArray()
            int least = levels[(int) (levels.length * (1d - BRIGHTEST_SHARE))]
            pixels = Arrays.stream(pixels).filter { int it -> darkestChannel(it) >= least }.toArray()
        }
        double[] colour = [median(pixels, 16), median(pixels, 8), median(pixels, 0)] as double[]
        // Packed marrow has no white in it, and its palest pink must not pass for fat.
        if (colour[1] <= LEAST_GREEN || (colour[0] + colour[2]) / 2d - colour[1] >= MOST_PINK) {
            if (backgrounds)
                throw new Refusal('The Background annotation lies on tissue. Move it onto bare glass, or delete it.')
            return [255d, 255d, 255d] as double[]
        }
        colour
    }

    private static int[] sample(ImageServer<BufferedImage> server, List<ROI> rois) {
        double area = rois.sum { ROI it -> it.getBoundsWidth() * it.getBoundsHeight() } as double
        double downsample = Math.max(1d, Math.sqrt(area) / SAMPLE_SIDE_PX)
        def found = IntStream.builder()
        for (ROI roi : rois) {
            def request = RegionRequest.createInstance(server.getPath(), downsample, roi)
                .intersect2D(0, 0, server.getWidth(), server.getHeight())
            if (request.getWidth() < downsample || request.getHeight() < downsample)
                continue
            BufferedImage image = server.readRegion(request)
            int width = image.getWidth(), height = image.getHeight()
            int[] pixels = image.getRGB(0, 0, width, height, null, 0, width)
            int[] inside = BufferedImageTools.createROIMask(width, height, roi, request).getRaster()
                .getSamples(0, 0, width, height, 0, (int[]) null)
            for (int i = 0; i < pixels.length; i++)
                if (inside[i] != 0 && (pixels[i] & 0xffffff) != 0)  // QuPath reads what was not scanned as black.
                    found.add(pixels[i])
        }
        found.build().toArray()
    }

    private static int darkestChannel(int rgb) {
        Math.min(rgb >> 16 & 0xff, Math.min(rgb >> 8 & 0xff, rgb & 0xff))
    }

    private static double median(int[] pixels, int shift) {
        Arrays.stream(pixels).map { int it -> it >> shift & 0xff }.sorted().toArray()[pixels.length >> 1]
    }
}
