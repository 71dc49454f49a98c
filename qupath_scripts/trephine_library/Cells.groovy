package trephine_library

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.index.strtree.STRtree
import qupath.imagej.detect.cells.WatershedCellDetection
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServer
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathCellObject
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.GeometryTools
import qupath.lib.roi.interfaces.ROI

import java.awt.image.BufferedImage

/** Nucleated cells, from QuPath's cell detection. */
@CompileStatic
class Cells {
    static List<PathObject> detect(ImageServer<BufferedImage> server, double[] glass, Geometry region, Map settings) {
        // The detection clears its parent's children, locks it and logs a step, so it gets an image of its own.
        def scratch = new ImageData<BufferedImage>(server, ImageData.ImageType.BRIGHTFIELD_H_E)
        def stains = scratch.getColorDeconvolutionStains().changeMaxValues(glass[0], glass[1], glass[2])
        scratch.setColorDeconvolutionStains(stains)
        def parent = PathObjects.createAnnotationObject(toRoi(region))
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
        def index = new STRtree()
        fat.each { index.insert(it.getEnvelopeInternal(), it) }
        PathClass large = Classes.named(Classes.MEGAKARYOCYTE), small = Classes.named(Classes.MYELOID_CELL)
        List<PathObject> cells = []
        for (PathObject found : detected) {
            Geometry outline = found.getROI().getGeometry()
            for (Geometry adipocyte : (List<Geometry>) index.query(outline.getEnvelopeInternal()))
                if (adipocyte.intersects(outline))
                    outline = GeometryTools.ensurePolygonal(outline.difference(adipocyte))
            if (!outline.intersects(Placement.anchor(found)))
                continue
            def measured = found.getMeasurementList()
            boolean isLarge = measured.get('Nucleus: Eccentricity') > (megakaryocyte.minEccentricity as double) &&
                measured.get('Nucleus: Max caliper') > (megakaryocyte.minCaliperUm as double)
            ROI nucleus = ((PathCellObject) found).getNucleusROI()
            def cell = PathObjects.createCellObject(toRoi(outline), nucleus, isLarge ? large : small)
            // What was measured of the whole cell no longer fits its outline.
            cell.getMeasurementList().putAll(found.getMeasurements().findAll { it.key.startsWith('Nucleus: ') })
            cell.getMeasurementList().close()
            cells.add(cell)
        }
        cells
    }

    static ROI toRoi(Geometry geometry) {
        GeometryTools.geometryToROI(geometry, ImagePlane.getDefaultPlane())
    }
}
