package trephine_library

import com.google.gson.Gson
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import groovy.transform.CompileStatic
import qupath.lib.images.ImageData

/** What an analysis last put into an image. It is kept as JSON among the image's properties, and so saved with it. */
@CompileStatic
class Manifest {
    int format = Mark.FORMAT
    int count = 0
    String digest = Mark.digest([])
    /** The signature of each ROI that the analysis added, by ID. */
    Map<String, Integer> rois = [:]
    List<String> measurements = []
    /** See `Origin`. Null where it is not known. */
    JsonObject origin

    /** Null if the analysis has never been written to this image. */
    static Manifest of(ImageData imageData, String analysis) {
        String json = imageData.getProperty(key(analysis))
        if (json == null)
            return null
        if (JsonParser.parseString(json).getAsJsonObject().get('format').getAsInt() != Mark.FORMAT)
            throw new Refusal('It was analysed by a newer Trephine. Upgrade Trephine, and install its scripts again.')
        new Gson().fromJson(json, Manifest)
    }

    void store(ImageData imageData, String analysis) {
        imageData.setProperty(key(analysis), new Gson().toJson(this))
    }

    private static String key(String analysis) {
        'Trephine manifest: ' + analysis
    }
}
