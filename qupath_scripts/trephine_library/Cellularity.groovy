package trephine_library

import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.prep.PreparedGeometryFactory
import qupath.lib.common.GeneralTools
import qupath.lib.images.ImageData
import qupath.lib.images.servers.PixelCalibration
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.roi.GeometryTools

/** The published protocol: adipocytes, then nucleated cells, then the share of each. */
class Cellularity {
    /** Beyond this gap between the two forms of cellularity, as in fibrosis, the first says nothing. */
    private static final double LARGEST_GAP = 0.3
    /** Nor does it where cells and fat together cover less than this. */
    private static final double LEAST_MARROW_UM2 = 1000, LEAST_MARROW_SHARE = 0.03

    static void run(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        image.requireCalibratedBrightfield()
        def analysis = new Analysis(imageData)
        if (!settings.overwrite)
            analysis.refuseIfEdited()

        def server = imageData.getServer()
        def annotations = Analysis.usersAnnotations(imageData)
        def rois = Classes.areas(annotations, Classes.TISSUE) ?:
            annotations.findAll { it.getROI().isArea() && it.getPathClass() == null } ?: analysis.addedRois()
        if (!rois)
            throw new Refusal("${image.name} has no ${Classes.TISSUE} annotation. Draw one, or run Trephine 1 Prepare.")
        def artifacts = union(Classes.areas(annotations, Classes.ARTIFACT))
        def whole = GeometryTools.createRectangle(0, 0, server.getWidth(), server.getHeight())
        Geometry clear = GeometryTools.ensurePolygonal(whole.difference(artifacts))
        def usable = { Geometry it -> GeometryTools.ensurePolygonal(it.intersection(clear)) }
        Geometry region = usable(union(rois))
        if (region.isEmpty())
            throw new Refusal("${image.name}: its ROIs lie outside the image or under ${Classes.ARTIFACT} annotations.")

        String outlines = image.annotationState()
        double[] glass = Glass.colour(server, Classes.areas(annotations, Classes.BACKGROUND)*.getROI(), rois*.getROI())
        say("Finding adipocytes, with glass at RGB ${glass*.intValue().join(', ')}")
        List<Geometry> fat = new Adipocytes(server, glass, settings.adipocytes).find(region)
        say('Finding cells')
        def cells = Cells.finish(Cells.detect(server, glass, region, settings.cells), fat, settings.megakaryocytes)
        def adipocytes = fat.collect {
            PathObjects.createDetectionObject(Cells.toRoi(it), Classes.named(Classes.ADIPOCYTE))
        }

        def results = rois.collect { roi ->
            def result = PathObjects.createAnnotationObject(roi.getROI())
            result.setID(roi.getID())
            def values = measure(usable(roi.getROI().getGeometry()), cells, adipocytes, server.getPixelCalibration())
            values.each { name, value -> result.getMeasurementList().put(Analysis.PREFIX + name, value as double) }
            def shown = values.collect { "${it.key} ${GeneralTools.formatNumber(it.value as double, 3)}" }
            say("${roi.getDisplayedName()}: ${shown.join(', ')}")
            result
        }
        image.replace(cells + adipocytes, results, outlines, settings.overwrite, say)
    }

    private static Geometry union(List<PathObject> objects) {
        GeometryTools.union(objects.collect { it.getROI().getGeometry() })
    }

    /** Named as the columns of rois.csv. What cannot be measured is left out. */
    private static Map<String, Number> measure(Geometry region, List cells, List adipocytes, PixelCalibration pixel) {
        if (region.isEmpty())
            return [:]
        def prepared = PreparedGeometryFactory.prepare(region)
        def covered = { List<PathObject> objects ->
            objects.sum(0d) {
                Geometry outline = it.getROI().getGeometry()
                prepared.contains(outline) ? outline.getArea() :
                    prepared.intersects(outline) ? region.intersection(outline).getArea() : 0d
            }
        }
        double cellArea = covered(cells), fatArea = covered(adipocytes)
        double cellularity = cellArea / (cellArea + fatArea), ofMarrowSpace = cellArea / region.getArea()
        double pixelAreaUm2 = pixel.getPixelWidthMicrons() * pixel.getPixelHeightMicrons()
        if (cellArea + fatArea < Math.max(LEAST_MARROW_UM2 / pixelAreaUm2, LEAST_MARROW_SHARE * region.getArea()))
            cellularity = ofMarrowSpace = Double.NaN
        def inside = cells.findAll { prepared.intersects(Placement.anchor(it)) }
        [
            cellularity: cellularity - ofMarrowSpace > LARGEST_GAP ? Double.NaN : cellularity,
            cellularity_of_marrow_space: ofMarrowSpace,
            fat_share: fatArea / region.getArea(),
            n_cells: inside.size(),
            n_megakaryocytes: inside.count { it.getPathClass().getName() == Classes.MEGAKARYOCYTE },
        ].findAll { Double.isFinite(it.value as double) }
    }
}
