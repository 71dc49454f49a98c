package trephine_library

import com.google.gson.Gson
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import groovy.transform.CompileStatic
import org.locationtech.jts.io.WKBWriter
import qupath.lib.objects.PathObject

import java.nio.file.Files
import java.nio.file.Path

/** What made an analysis's objects, and where it looked. The other end is trephine.workspaces.stored_analysis. */
@CompileStatic
class Origin {
    private static final List<String> KEPT = ['method', 'model_hash', 'classes', 'settings', 'mpp_given', 'roi_class']

    /** From a slide's run.json. */
    static JsonObject ofRecord(Path record) {
        JsonObject origin = JsonParser.parseString(Files.readString(record)).getAsJsonObject()
        origin.keySet().retainAll(KEPT)
        origin
    }

    static JsonObject ofProtocol() {
        List<String> classes = [Classes.MYELOID_CELL, Classes.MEGAKARYOCYTE, Classes.ADIPOCYTE]
        new Gson().toJsonTree([method: 'watershed', model_hash: '', classes: classes]).getAsJsonObject()
    }

    /** A copy with the area that was searched: the ROIs less the artifacts among `annotations`. */
    static JsonObject within(JsonObject origin, List<PathObject> rois, List<PathObject> annotations) {
        def area = Outlines.union(rois).difference(Outlines.union(Classes.areas(annotations, Classes.ARTIFACT)))
        JsonObject placed = origin.deepCopy()
        placed.addProperty('area_wkb', WKBWriter.toHex(new WKBWriter().write(area)))
        placed
    }
}
