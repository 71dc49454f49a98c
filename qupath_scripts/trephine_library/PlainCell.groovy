package trephine_library

import com.google.gson.Gson
import com.google.gson.JsonArray
import com.google.gson.JsonObject
import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Coordinate
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.Polygon
import qupath.lib.measurements.MeasurementList
import qupath.lib.objects.PathCellObject
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.PolygonROI
import qupath.lib.roi.ROIs
import qupath.lib.roi.interfaces.ROI

/**
 * The GeoJSON of a cell that is little more than two rings and a class, as nearly all of a slide's are. QuPath's own
 * reader and writer give the same, but snap and repair every outline on the way. Each method gives null for any other
 * object, which is left to them.
 */
@CompileStatic
class PlainCell {
    /** Its rings are taken as they are, so they must be Trephine's own. */
    static PathObject parse(JsonObject feature, Gson gson) {
        JsonObject properties = feature.getAsJsonObject('properties')
        if (feature.has('id') || properties == null || properties.size() != 2 || !properties.has('classification') ||
            properties.get('objectType')?.getAsString() != 'cell')
            return null
        ROI outline = parseRing(feature, 'geometry'), nucleus = parseRing(feature, 'nucleusGeometry')
        if (outline == null || nucleus == null)
            return null
        PathObjects.createCellObject(outline, nucleus, gson.fromJson(properties.get('classification'), PathClass))
    }

    static String format(PathObject object, Gson gson) {
        if (!object.isCell() || object.getPathClass() == null || object.getName() != null ||
            object.getColor() != null || object.isLocked() || !object.getMetadata().isEmpty())
            return null
        StringBuilder text = new StringBuilder('{"type":"Feature","id":"').append(object.getID()).append('"')
        if (!appendRing(text, 'geometry', object.getROI()) ||
            !appendRing(text, 'nucleusGeometry', ((PathCellObject) object).getNucleusROI()))
            return null
        text.append(',"properties":{"objectType":"cell","classification":')
            .append(gson.toJson(object.getPathClass(), PathClass))
        if (object.hasMeasurements())
            text.append(',"measurements":').append(gson.toJson(object.getMeasurementList(), MeasurementList))
        text.append('}}').toString()
    }

    /** Null unless the member is a polygon without holes, on the first plane. */
    private static ROI parseRing(JsonObject feature, String member) {
        JsonObject geometry = feature.getAsJsonObject(member)
        if (geometry == null || geometry.size() != 2 || geometry.get('type').getAsString() != 'Polygon' ||
            geometry.getAsJsonArray('coordinates').size() != 1)
            return null
        JsonArray closed = geometry.getAsJsonArray('coordinates').get(0).getAsJsonArray()
        double[] x = new double[closed.size() - 1], y = new double[closed.size() - 1]
        for (int i = 0; i < x.length; i++) {
            x[i] = closed.get(i).getAsJsonArray().get(0).getAsDouble()
            y[i] = closed.get(i).getAsJsonArray().get(1).getAsDouble()
        }
        ROIs.createPolygonROI(x, y, ImagePlane.getDefaultPlane())
    }

    /** False unless the ROI is a polygon without holes, on the first plane. */
    private static boolean appendRing(StringBuilder text, String member, ROI roi) {
        if (!(roi instanceof PolygonROI) || !ImagePlane.getDefaultPlane().equals(roi.getImagePlane()))
            return false
        Geometry outline = Outlines.of(roi)
        if (!(outline instanceof Polygon) || outline.isEmpty() || ((Polygon) outline).getNumInteriorRing() > 0)
            return false
        text.append(',"').append(member).append('":{"type":"Polygon","coordinates":[')
        Coordinate[] ring = outline.getCoordinates()
        for (int i = 0; i < ring.length; i++) {
            text.append(i == 0 ? '[[' : ',[').append(Math.round(ring[i].getX() * 100d) / 100d)
            text.append(',').append(Math.round(ring[i].getY() * 100d) / 100d).append(']')
        }
        text.append(']]}')
        true
    }
}
