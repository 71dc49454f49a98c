package trephine_library

import com.google.gson.Gson
import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Coordinate
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.Polygon
import qupath.lib.io.GsonTools
import qupath.lib.measurements.MeasurementList
import qupath.lib.objects.PathCellObject
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.PolygonROI
import qupath.lib.roi.ROIs
import qupath.lib.roi.interfaces.ROI

import java.util.regex.Matcher
import java.util.regex.Pattern

/**
 * The GeoJSON of a cell that is little more than two rings and a class, as nearly all of a slide's are. QuPath's own
 * reader and writer give the same, but snap and repair every outline on the way. Each method gives null for any other
 * object, which is left to them.
 */
@CompileStatic
class PlainCell {
    private static final String START = '{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[['
    private static final String BETWEEN = ']]]},"nucleusGeometry":{"type":"Polygon","coordinates":[[['
    private static final String AFTER = ']]]},"properties":', END = '},'
    private static final Pattern PROPERTIES = ~/\{"objectType":"cell","classification":(\{[^{}]*\})\}/

    /** From a whole line as Trephine's Python writes it, whose rings need no repair. `classes` is a memo. */
    static PathObject parse(String line, Map<String, PathClass> classes) {
        int between = line.startsWith(START) && line.endsWith(END) ? line.indexOf(BETWEEN) : -1
        int after = between < 0 ? -1 : line.indexOf(AFTER, between)
        if (after <= between)
            return null
        String properties = line.substring(after + AFTER.length(), line.length() - END.length())
        PathClass pathClass = classes.computeIfAbsent(properties, PlainCell::parseClass)
        ROI outline = pathClass == null ? null : parseRing(line.substring(START.length(), between))
        ROI nucleus = outline == null ? null : parseRing(line.substring(between + BETWEEN.length(), after))
        nucleus == null ? null : PathObjects.createCellObject(outline, nucleus, pathClass)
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

    /** Null if the properties say more than that this is a cell of a class. */
    private static PathClass parseClass(String properties) {
        Matcher plain = PROPERTIES.matcher(properties)
        plain.matches() ? GsonTools.getInstance().fromJson(plain.group(1), PathClass) : null
    }

    /** Null unless the text is one closed ring of pairs. */
    private static ROI parseRing(String text) {
        StringTokenizer numbers = new StringTokenizer(text, '[],')
        int count = numbers.countTokens()
        if (text.contains(']]') || count < 8 || count % 2 != 0)
            return null
        double[] x = new double[(count >> 1) - 1], y = new double[x.length]
        for (int i = 0; i < x.length; i++) {
            x[i] = Double.parseDouble(numbers.nextToken())
            y[i] = Double.parseDouble(numbers.nextToken())
        }
        double lastX = Double.parseDouble(numbers.nextToken()), lastY = Double.parseDouble(numbers.nextToken())
        lastX == x[0] && lastY == y[0] ? ROIs.createPolygonROI(x, y, ImagePlane.getDefaultPlane()) : null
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
