package trephine_library

import org.locationtech.jts.geom.Geometry
import qupath.lib.common.GeneralTools
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObjects
import qupath.lib.roi.GeometryTools

/** The published protocol: adipocytes, then nucleated cells, then the share of each. */
class Cellularity {
    static void run(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        image.requireCalibratedBrightfield()
        def server = imageData.getServer()
        Settings.requireNumbers(
            'adipocytes', settings.adipocytes, ['maxDarkness', 'minAreaUm2', 'maxAreaUm2', 'minCircularity'])
        Settings.requireParameters('cells', settings.cells, Cells.parameters(server))
        Settings.requireNumbers('megakaryocytes', settings.megakaryocytes, ['minEccentricity', 'minCaliperUm'])
        def analysis = new Analysis(imageData)
        if (!settings.overwrite)
            analysis.refuseIfEdited()

        def annotations = Analysis.usersAnnotations(imageData)
        def rois = Classes.areas(annotations, Classes.TISSUE) ?:
            annotations.findAll { it.getROI().isArea() && it.getPathClass() == null } ?: analysis.addedRois()
        if (!rois)
            throw new Refusal("${image.name} has no ${Classes.TISSUE} annotation. Draw one, or run Trephine 1 Prepare.")
        def artifacts = Outlines.union(Classes.areas(annotations, Classes.ARTIFACT))
        def whole = GeometryTools.createRectangle(0, 0, server.getWidth(), server.getHeight())
        Geometry clear = GeometryTools.ensurePolygonal(whole.difference(artifacts))
        def usable = { Geometry it -> GeometryTools.ensurePolygonal(it.intersection(clear)) }
        Geometry region = usable(Outlines.union(rois))
        if (region.isEmpty())
            throw new Refusal("${image.name}: its ROIs lie outside the image or under ${Classes.ARTIFACT} annotations.")

        String outlines = image.annotationState()
        double[] glass = Glass.colour(server, Classes.areas(annotations, Classes.BACKGROUND)*.getROI(), rois*.getROI())
        say("Finding adipocytes, with glass at RGB ${glass*.intValue().join(', ')}")
        List<Geometry> fat = new Adipocytes(server, glass, settings.adipocytes).find(region)
        say('Finding cells')
        def cells = Cells.finish(Cells.detect(server, glass, region, settings.cells), fat, settings.megakaryocytes)
        def adipocytes = fat.collect {
            PathObjects.createDetectionObject(Outlines.toRoi(it), Classes.named(Classes.ADIPOCYTE))
        }

        def coverage = new Coverage(cells, adipocytes, server.getPixelCalibration())
        def results = rois.collect { roi ->
            def result = PathObjects.createAnnotationObject(roi.getROI())
            result.setID(roi.getID())
            def values = coverage.of(usable(roi.getROI().getGeometry()))
            values.each { name, value -> result.getMeasurementList().put(Analysis.PREFIX + name, value) }
            def shown = values.collect { "${it.key} ${GeneralTools.formatNumber(it.value, 3)}" }
            say("${roi.getDisplayedName()}: ${shown.join(', ')}")
            result
        }
        image.replace(cells + adipocytes, results, Origin.ofProtocol(), outlines, settings.overwrite, say)
    }
}
