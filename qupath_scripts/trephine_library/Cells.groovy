package trephine_library

import groovy.transform.CompileStatic
import org.locationtech.jts.algorithm.locate.SimplePointInAreaLocator
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.prep.PreparedGeometry
import org.locationtech.jts.geom.prep.PreparedGeometryFactory
import org.locationtech.jts.index.strtree.STRtree
import qupath.imagej.detect.cells.WatershedCellDetection
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServer
import qupath.lib.io.GsonTools
import qupath.lib.measurements.MeasurementList
import qupath.lib.objects.PathCellObject
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.plugins.parameters.ParameterList
import qupath.lib.roi.GeometryTools

import java.awt.image.BufferedImage

/** Nucleated cells, from QuPath's cell detection. */
@CompileStatic
class Cells {
    static ParameterList parameters(ImageServer<BufferedImage> server) {
        new WatershedCellDetection().getDefaultParameterList(scratchImage(server))
    }

    static List<PathObject> detect(ImageServer<BufferedImage> server, double[] glass, Geometry region, Map settings) {
        def scratch = scratchImage(server)
        def stains = scratch.getColorDeconvolutionStains().changeMaxValues(glass[0], glass[1], glass[2])
        scratch.setColorDeconvolutionStains(stains)
        def parent = PathObjects.createAnnotationObject(Outlines.toRoi(region))
        scratch.getHierarchy().addObject(parent)
        scratch.getHierarchy().getSelectionModel().setSelectedObject(parent)
        Map parameters = [detectionImageBrightfield: 'Hematoxylin OD', includeNuclei: true, makeMeasurements: true]
        String json = GsonTools.getInstance().toJson(parameters + settings)
        if (!new WatershedCellDetection().runPlugin(new Workers(), scratch, json))
            throw new Refusal("QuPath's cell detection did not run with the settings ${json}.")
        parent.getChildObjects().toList()
    }

    /** The cells with a class, their outlines stopping at `fat`. A nucleus that lies in fat is debris. */
    static List<PathObject> finish(List<PathObject> detected, List<Geometry> fat, Map megakaryocyte) {
        STRtree index = new STRtree()
        fat.each { index.insert(it.getEnvelopeInternal(), PreparedGeometryFactory.prepare(it)) }
        index.build()
        double minEccentricity = megakaryocyte.minEccentricity as double
        double minCaliperUm = megakaryocyte.minCaliperUm as double
        PathClass large = Classes.named(Classes.MEGAKARYOCYTE), small = Classes.named(Classes.MYELOID_CELL)
        List<PathObject> cells = Workers.map(detected) { PathObject found ->
            MeasurementList measured = found.getMeasurementList()
            boolean isLarge = measured.get('Nucleus: Eccentricity') > minEccentricity &&
                measured.get('Nucleus: Max caliper') > minCaliperUm
            clearOfFat((PathCellObject) found, index, isLarge ? large : small)
        }
        cells.findAll { it != null }
    }

    /** The detection clears its parent's children, locks it and logs a step, so it gets an image of its own. */
    private static ImageData<BufferedImage> scratchImage(ImageServer<BufferedImage> server) {
        new ImageData<BufferedImage>(server, ImageData.ImageType.BRIGHTFIELD_H_E)
    }

    private static PathObject clearOfFat(PathCellObject found, STRtree fat, PathClass pathClass) {
        Geometry outline = Outlines.of(found.getROI())
        for (PreparedGeometry adipocyte : (List<PreparedGeometry>) fat.query(outline.getEnvelopeInternal()))
            if (adipocyte.intersects(outline))
                outline = GeometryTools.ensurePolygonal(outline.difference(adipocyte.getGeometry()))
        if (!SimplePointInAreaLocator.isContained(Outlines.anchor(found).getCoordinate(), outline))
            return null
        PathObject cell = PathObjects.createCellObject(Outlines.toRoi(outline), found.getNucleusROI(), pathClass)
        // What was measured of the whole cell no longer fits its outline.
        for (Map.Entry<String, Number> measured : found.getMeasurements().entrySet())
            if (measured.getKey().startsWith('Nucleus: '))
                cell.getMeasurementList().put(measured.getKey(), measured.getValue().doubleValue())
        cell.getMeasurementList().close()
        cell
    }
}
