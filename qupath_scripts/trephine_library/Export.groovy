package trephine_library

import qupath.lib.images.ImageData

import java.nio.file.Path

/** Writes an image's objects as GeoJSON, and their measurements as tables. */
class Export {
    static void run(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        Path folder = image.resolve(settings.folder).resolve(image.uniqueStem())
        GeoJson.writeAll(folder.resolve(image.stem() + '.geojson'), imageData)
        Table.write(folder.resolve('annotations.csv'), imageData.getHierarchy().getAnnotationObjects())
        Table.write(folder.resolve('detections.csv'), imageData.getHierarchy().getDetectionObjects())
        say("Exported to ${folder}")
    }
}
