package trephine_library

import com.google.common.collect.Iterators
import com.google.common.io.CharSource
import com.google.gson.Gson
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import com.google.gson.stream.JsonReader
import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathObject
import qupath.lib.objects.classes.PathClass

import java.nio.file.Files
import java.nio.file.Path
import java.util.concurrent.ConcurrentHashMap

/** FeatureCollections to and from QuPath's objects, in batches and on all cores. */
@CompileStatic
class GeoJson {
    private static final int BATCH = 1000

    /** Plain cells first, then the rest in order. QuPath's own import would hold a slide as a tree of gigabytes. */
    static List<PathObject> read(Path path) {
        List<PathObject> cells = []
        List<CharSource> rest = []
        Map<String, PathClass> classes = new ConcurrentHashMap<>()
        try (BufferedReader reader = Files.newBufferedReader(path)) {
            for (List<String> lines : Iterators.partition(reader.lines().iterator(), BATCH)) {
                List<PathObject> plain =
                    lines.parallelStream().map { String it -> PlainCell.parse(it, classes) }.toList()
                for (int i = 0; i < lines.size(); i++) {
                    if (plain.get(i) == null)
                        rest.add(CharSource.wrap(lines.get(i) + '\n'))
                    else
                        cells.add(plain.get(i))
                }
            }
            cells + features(new JsonReader(CharSource.concat(rest).openStream()))
        } catch (IOException | RuntimeException error) {
            throw new Refusal("${path} cannot be read as a GeoJSON FeatureCollection (${error.getMessage()}).")
        }
    }

    private static List<PathObject> features(JsonReader reader) {
        Gson gson = GsonTools.getInstance()
        List<PathObject> objects = []
        reader.beginObject()
        while (reader.nextName() != 'features')
            reader.skipValue()
        reader.beginArray()
        while (reader.hasNext()) {
            List<JsonObject> batch = []
            while (reader.hasNext() && batch.size() < BATCH)
                batch.add(JsonParser.parseReader(reader).getAsJsonObject())
            objects.addAll(batch.parallelStream().map { JsonObject it -> gson.fromJson(it, PathObject) }.toList())
        }
        reader.endArray()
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
