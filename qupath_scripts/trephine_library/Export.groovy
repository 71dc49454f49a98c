package trephine_library

import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject

import java.nio.file.Path

/** Writes an image's objects as GeoJSON, and their measurements as tables. */
class Export {
    static void run(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        Path folder = image.resolve(settings.folder).resolve(image.uniqueStem())
        GeoJson.writeAll(folder.resolve(image.stem() + '.geojson'), imageData)
        writeTable(folder.resolve('annotations.csv'), imageData.getHierarchy().getAnnotationObjects())
        writeTable(folder.resolve('detections.csv'), imageData.getHierarchy().getDetectionObjects())
        say("Exported to ${folder}")
    }

    private static void writeTable(Path path, Collection<PathObject> objects) {
        Set<String> names = new LinkedHashSet<>()
        objects.each { names.addAll(it.getMeasurementList().keySet()) }
        SafeFiles.replace(path) { OutputStream stream ->
            def writer = new BufferedWriter(new OutputStreamWriter(stream, 'UTF-8'))
            def row = { List cells -> writer.write(cells.collect { cell(it) }.join(',') + '\n') }
            writer.write('\ufeff')  // Without it, Excel misreads accents.
            row(['id', 'parent_id', 'class', 'name', 'x_px', 'y_px', 'area_px2', *names.toList()])
            for (object in objects) {
                def roi = object.getROI()
                def parent = object.getParent().hasROI() ? object.getParent().getID() : null
                row([object.getID(), parent, object.getPathClass(), object.getName(), roi.getCentroidX(),
                     roi.getCentroidY(), roi.getArea(), *names.collect { object.getMeasurementList().get(it) }])
            }
            writer.flush()
        }
    }

    /** Text that a spreadsheet would run as a formula gets an apostrophe before it. */
    private static String cell(Object value) {
        if (value instanceof Double)
            return Double.isFinite(value) ? value.toString() : ''
        String text = value?.toString() ?: ''
        '"' + (text =~ /^'*[=+\-@\t\r]/ ? "'" + text : text).replace('"', '""') + '"'
    }
}
