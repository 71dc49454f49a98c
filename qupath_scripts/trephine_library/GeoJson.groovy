package trephine_library

import com.google.gson.Gson
import com.google.gson.JsonArray
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import com.google.gson.stream.JsonReader
import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.ROIs
import qupath.lib.roi.interfaces.ROI

import java.nio.file.Files
import java.nio.file.Path

/** FeatureCollections to and from QuPath's objects. */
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
                List<JsonObject> batch = []
                while (reader.hasNext() && batch.size() < BATCH)
                    batch.add(JsonParser.parseReader(reader).getAsJsonObject())
                objects.addAll(batch.parallelStream().map { JsonObject it -> parse(it, gson) }.toList())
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

    /**
     * By QuPath's reader, except for a cell with nothing but two rings and a class, as nearly all of a slide's are.
     * Most of that reader's time goes into snapping and repairing outlines, which Trephine has done already.
     */
    private static PathObject parse(JsonObject feature, Gson gson) {
        JsonObject properties = feature.getAsJsonObject('properties')
        if (!feature.has('id') && properties != null && properties.size() == 2 && properties.has('classification') &&
            properties.get('objectType')?.getAsString() == 'cell') {
            ROI outline = ring(feature, 'geometry'), nucleus = ring(feature, 'nucleusGeometry')
            PathClass pathClass = gson.fromJson(properties.get('classification'), PathClass)
            if (outline != null && nucleus != null)
                return PathObjects.createCellObject(outline, nucleus, pathClass)
        }
        gson.fromJson(feature, PathObject)
    }

    /** Null unless the member is a polygon without holes, on the first plane. */
    private static ROI ring(JsonObject feature, String member) {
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
}
