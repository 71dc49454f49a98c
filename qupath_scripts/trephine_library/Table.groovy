package trephine_library

import groovy.transform.CompileStatic
import qupath.lib.objects.PathObject
import qupath.lib.roi.interfaces.ROI

import java.nio.file.Path
import java.util.regex.Pattern

/** Objects and their measurements as CSV. */
@CompileStatic
class Table {
    private static final Pattern FORMULA = ~/^'*[=+\-@\t\r]/

    static void write(Path path, Collection<PathObject> objects) {
        Set<String> names = new LinkedHashSet<>()
        // Not by the measurement list's own keys, whose order changes from run to run.
        for (PathObject object : objects)
            for (Map.Entry<String, Number> measured : object.getMeasurements().entrySet())
                names.add(measured.getKey())
        List<String> header = ['id', 'parent_id', 'class', 'name', 'x_px', 'y_px', 'area_px2'] + names.toList()
        SafeFiles.replace(path) { Writer writer ->
            writer.write('\ufeff')  // Without it, Excel misreads accents.
            writer.write(header.collect { text(it) }.join(',') + '\n')
            for (PathObject object : objects)
                writer.write(row(object, names).join(',') + '\n')
        }
    }

    private static List<String> row(PathObject object, Set<String> names) {
        ROI roi = object.getROI()
        List<String> cells = [
            text(object.getID()), text(object.getParent().hasROI() ? object.getParent().getID() : null),
            text(object.getPathClass()), text(object.getName()),
            number(roi.getCentroidX()), number(roi.getCentroidY()), number(roi.getArea()),
        ]
        for (String name : names)
            cells.add(number(object.getMeasurementList().get(name)))
        cells
    }

    private static String number(double value) {
        Double.isFinite(value) ? Double.toString(value) : ''
    }

    /** Text that a spreadsheet would run as a formula gets an apostrophe before it. */
    private static String text(Object value) {
        String text = Objects.toString(value, '')
        '"' + (FORMULA.matcher(text).find() ? "'" + text : text).replace('"', '""') + '"'
    }
}
