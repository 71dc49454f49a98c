package trephine_library

import com.google.gson.Gson
import com.google.gson.JsonElement
import com.google.gson.JsonParser
import com.google.gson.stream.JsonReader
import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO
import qupath.lib.objects.PathObject

import java.nio.file.Files
import java.nio.file.Path

/** FeatureCollections, through QuPath's own reader and writer of features. */
@CompileStatic
class GeoJson {
    private static final int BATCH = 1000

    /** In batches and on all cores: QuPath's import first holds the whole file as a tree, of gigabytes for a slide. */
    static List<PathObject> read(Path path) {
        Gson gson = GsonTools.getInstance()
        List<PathObject> objects = []
        try (JsonReader reader = new JsonReader(Files.newBufferedReader(path))) {
            reader.beginObject()
            while (reader.nextName() != 'features')
                reader.skipValue()
            reader.beginArray()
            while (reader.hasNext()) {
                List<JsonElement> batch = []
                while (reader.hasNext() && batch.size() < BATCH)
                    batch.add(JsonParser.parseReader(reader))
                objects.addAll(batch.parallelStream().map { JsonElement it -> gson.fromJson(it, PathObject) }.toList())
            }
            reader.endArray()
        } catch (IOException | RuntimeException error) {
            throw new Refusal("${path} cannot be read as a GeoJSON FeatureCollection (${error.getMessage()}).")
        }
        objects
    }

    static Path write(Path path, Collection<PathObject> objects) {
        SafeFiles.replace(path) { OutputStream stream ->
            PathIO.exportObjectsAsGeoJSON(stream, objects, PathIO.GeoJsonExportOptions.FEATURE_COLLECTION)
        }
    }

    /** Every object of the image. */
    static Path writeAll(Path path, ImageData imageData) {
        write(path, imageData.getHierarchy().getFlattenedObjectList(null).findAll { PathObject it -> it.hasROI() })
    }
}
