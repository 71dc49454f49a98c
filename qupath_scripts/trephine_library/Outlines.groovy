package trephine_library

import groovy.transform.CompileStatic
import org.locationtech.jts.algorithm.Centroid
import org.locationtech.jts.geom.Coordinate
import org.locationtech.jts.geom.CoordinateList
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.GeometryFactory
import qupath.lib.geom.Point2
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjectTools
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.GeometryTools
import qupath.lib.roi.PolygonROI
import qupath.lib.roi.interfaces.ROI

/** Between QuPath's ROIs and JTS geometry. */
@CompileStatic
class Outlines {
    /** As `roi.getGeometry()`, which spends most of its time repairing polygons that need no repair. */
    static Geometry of(ROI roi) {
        if (roi instanceof PolygonROI) {
            GeometryFactory factory = GeometryTools.getDefaultFactory()
            CoordinateList ring = new CoordinateList()
            for (Point2 point : roi.getAllPoints()) {
                Coordinate vertex = new Coordinate(point.getX(), point.getY())
                factory.getPrecisionModel().makePrecise(vertex)
                ring.add(vertex, false)
            }
            ring.closeRing()
            Geometry polygon = ring.size() > 3 ? factory.createPolygon(ring.toCoordinateArray()) : null
            if (polygon != null && polygon.isValid()) {
                polygon.normalize()
                return polygon
            }
        }
        roi.getGeometry()
    }

    static Geometry union(List<PathObject> objects) {
        GeometryTools.union(objects.collect { it.getROI().getGeometry() })
    }

    static ROI toRoi(Geometry geometry) {
        GeometryTools.geometryToROI(geometry, ImagePlane.getDefaultPlane())
    }

    /** The point that decides an object's ROI: the centroid of its nucleus, or its own if it has none. */
    static Geometry anchor(PathObject object) {
        ROI roi = PathObjectTools.getROI(object, true)
        Coordinate centroid = roi instanceof PolygonROI && roi.getNumPoints() > 2 ? centroidOf(roi.getAllPoints()) :
            new Coordinate(roi.getCentroidX(), roi.getCentroidY())
        GeometryTools.getDefaultFactory().createPoint(centroid)
    }

    /** QuPath works out all of a polygon's measures to give its centroid. */
    private static Coordinate centroidOf(List<Point2> points) {
        Coordinate[] ring = new Coordinate[points.size() + 1]
        for (int i = 0; i < ring.length; i++)
            ring[i] = new Coordinate(points.get(i % points.size()).getX(), points.get(i % points.size()).getY())
        Centroid.getCentroid(GeometryTools.getDefaultFactory().createPolygon(ring))
    }
}
