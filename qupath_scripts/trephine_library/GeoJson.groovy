package trephine_library

import com.google.gson.Gson
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import com.google.gson.stream.JsonReader
import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathObject

import java.nio.file.Files
import java.nio.file.Path

/** FeatureCollections to and from QuPath's objects, in batches and on all cores. */
@CompileStatic
class GeoJson {
    private static final int BATCH = 1000

    /** QuPath's own import first holds the whole file as a tree, of gigabytes for a slide. */
    static List<PathObject> read(Path path) {
        Gson gson = GsonTools.getInstance()
        List<PathObject> objects = []
        try (JsonReader reader = new JsonReader(Files.newBufferedReader(path))) {
            reader.beginObject()
            while (reader.nextName() != 'features')
                reader.skipValue()
            reader.beginArray()
            while (reader.hasNext()) {
                List<JsonObject> batch = []
                while (reader.hasNext() && batch.size() < BATCH)
                    batch.add(JsonParser.parseReader(reader).getAsJsonObject())
                objects.addAll(batch.parallelStream().map { JsonObject it ->
                    PlainCell.parse(it, gson) ?: gson.fromJson(it, PathObject)
                }.toList())
            }
            reader.endArray()
        } catch (IOException | RuntimeException error) {
            throw new Refusal("${path} cannot be read as a GeoJSON FeatureCollection (${error.getMessage()}).")
        }
        objects
    }

    static Path write(Path path, Collection<PathObject> objects) {
        Gson gson = GsonTools.getInstance()
        SafeFiles.replace(path) { Writer writer ->
            writer.write('{"type":"FeatureCollection","features":[')
            String separator = '\n'
            for (List<PathObject> batch : objects.collate(BATCH)) {
                List<String> plain = batch.parallelStream().map { PathObject it -> PlainCell.format(it, gson) }.toList()
                for (int i = 0; i < batch.size(); i++) {
                    writer.append(separator).append(plain.get(i) ?: gson.toJson(batch.get(i), PathObject))
                    separator = ',\n'
                }
            }
            writer.write('\n]}\n')
        }
    }

    /** Every object of the image. */
    static Path writeAll(Path path, ImageData imageData) {
        write(path, imageData.getHierarchy().getFlattenedObjectList(null).findAll { PathObject it -> it.hasROI() })
    }
}
