package trephine_library

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.prep.PreparedGeometry
import org.locationtech.jts.geom.prep.PreparedGeometryFactory
import qupath.lib.images.servers.PixelCalibration
import qupath.lib.objects.PathObject

/** How much of a region is cells and how much is fat. A test holds these figures equal to Python's. */
@CompileStatic
class Coverage {
    /** Beyond this gap between the two forms of cellularity, as in fibrosis, the first says nothing. */
    private static final double LARGEST_GAP = 0.3d
    /** Nor does it where cells and fat together cover less than this. */
    private static final double LEAST_MARROW_UM2 = 1000d, LEAST_MARROW_SHARE = 0.03d

    private final List<PathObject> cells
    private final List<Geometry> cellOutlines, fatOutlines
    private final double pixelAreaUm2

    Coverage(List<PathObject> cells, List<PathObject> adipocytes, PixelCalibration pixel) {
        this.cells = cells
        cellOutlines = outlines(cells)
        fatOutlines = outlines(adipocytes)
        pixelAreaUm2 = pixel.getPixelWidthMicrons() * pixel.getPixelHeightMicrons()
    }

    /** Named as the columns of rois.csv. What cannot be measured is left out. */
    Map<String, Double> of(Geometry region) {
        Map<String, Double> values = [:]
        if (region.isEmpty())
            return values
        PreparedGeometry prepared = PreparedGeometryFactory.prepare(region)
        double cellArea = areaWithin(prepared, cellOutlines), fatArea = areaWithin(prepared, fatOutlines)
        if (cellArea + fatArea >= Math.max(LEAST_MARROW_UM2 / pixelAreaUm2, LEAST_MARROW_SHARE * region.getArea())) {
            double cellularity = cellArea / (cellArea + fatArea), ofMarrowSpace = cellArea / region.getArea()
            if (cellularity - ofMarrowSpace <= LARGEST_GAP)
                values.put('cellularity', cellularity)
            values.put('cellularity_of_marrow_space', ofMarrowSpace)
        }
        List<PathObject> inside = cells.findAll { PathObject it -> prepared.intersects(Outlines.anchor(it)) }
        Number large = inside.count { PathObject it -> it.getPathClass().getName() == Classes.MEGAKARYOCYTE }
        values.put('fat_share', fatArea / region.getArea())
        values.put('n_cells', (double) inside.size())
        values.put('n_megakaryocytes', large.doubleValue())
        values
    }

    private static List<Geometry> outlines(List<PathObject> objects) {
        objects.parallelStream().map { PathObject it -> Outlines.of(it.getROI()) }.toList()
    }

    private static double areaWithin(PreparedGeometry region, List<Geometry> outlines) {
        double area = 0d
        for (Geometry outline : outlines) {
            if (region.contains(outline))
                area += outline.getArea()
            else if (region.intersects(outline))
                area += region.getGeometry().intersection(outline).getArea()
        }
        area
    }
}
