package trephine_library

import com.google.gson.JsonObject
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject
import qupath.lib.objects.hierarchy.PathObjectHierarchy

import java.nio.file.Path

/** Trephine's share of an image's objects. The scripts and the bridge change a hierarchy through this class alone. */
class Analysis {
    static final String PREFIX = 'Trephine: '

    private final ImageData imageData
    private final PathObjectHierarchy hierarchy
    private final String name

    Analysis(ImageData imageData, String name = 'marrow') {
        this.imageData = imageData
        this.hierarchy = imageData.getHierarchy()
        this.name = name
    }

    static List<PathObject> usersAnnotations(ImageData imageData) {
        Set added = Mark.ANALYSES.collectMany { new Analysis(imageData, it).addedRois() }
        imageData.getHierarchy().getAnnotationObjects().findAll { it !in added }.sort { it.getID() }
    }

    /** Whether there is anything to measure. An analysis that found nothing counts. */
    static boolean hasDetections(ImageData imageData) {
        Mark.ANALYSES.any { Manifest.of(imageData, it) } || !imageData.getHierarchy().getDetectionObjects().isEmpty()
    }

    /** The ROIs that this analysis added. Once the user has changed or deleted one, all the rest are theirs too. */
    List<PathObject> addedRois() {
        Map<String, Integer> listed = Manifest.of(imageData, name)?.rois ?: [:]
        def intact = hierarchy.getAnnotationObjects().findAll { listed[it.getID().toString()] == Mark.signature(it) }
        intact.size() == listed.size() ? intact.toList() : []
    }

    /** What made the detections, as JSON; null if that is not known. */
    String origin() {
        Manifest.of(imageData, name)?.origin?.toString()
    }

    /** How the detections differ from what the analysis wrote, in words; null if they do not. */
    String edits() {
        def manifest = Manifest.of(imageData, name) ?: new Manifest()
        def present = detections()
        long changed = Mark.countChanged(present)
        int deleted = manifest.count - present.size()
        def found = []
        if (deleted > 0)
            found << "${deleted} deleted"
        if (changed > 0)
            found << "${changed} reclassified, renamed or reshaped"
        if (!found && Mark.digest(present) != manifest.digest)
            found << 'imported, or brought back by undo'
        found ? "Trephine's objects have been edited (${found.join(', ')}). To replace them, pass --overwrite, or in " +
            'a script set overwrite = true; they are then saved as GeoJSON first.' : null
    }

    void refuseIfEdited() {
        String edits = edits()
        if (edits)
            throw new Edited(edits)
    }

    /**
     * Put `objects` in place of this analysis's earlier ones, and the measurements of `rois` on the annotations that
     * they stand for. An ROI that the image lacks is added. Returns where edited objects were saved, else null.
     */
    Path replace(List<PathObject> objects, List<PathObject> rois, JsonObject origin, boolean overwrite, Path backup) {
        List<PathObject> earlierRois = addedRois()
        List<PathObject> targets = annotationsFor(rois)
        List<PathObject> fresh = targets.findAll { it.getParent() == null }
        JsonObject placed = origin == null ? null : Origin.within(origin, rois, usersAnnotations(imageData))
        Mark.put(objects, name)
        Map<PathObject, List<PathObject>> children = Placement.byParent(objects, targets, hierarchy.getRootObject())

        // Everything that can fail comes before the first change.
        synchronized (hierarchy) {
            List<PathObject> outgoing = detections() + (earlierRois - targets)
            Path saved = null
            if (!overwrite)
                refuseIfEdited()
            else if (edits())
                saved = GeoJson.write(SafeFiles.unused(backup), outgoing)

            hierarchy.getSelectionModel().deselectObjects(outgoing)
            Placement.remove(outgoing)
            // Locked, as QuPath locks the parents of its own detections: a stray drag would make them the user's.
            fresh.each { it.setLocked(true) }
            hierarchy.getRootObject().addChildObjects(fresh)
            children.each { parent, members -> parent.addChildObjects(members) }
            def ours = fresh + earlierRois.findAll { it in targets }
            new Manifest(
                count: objects.size(),
                digest: Mark.digest(objects),
                rois: ours.collectEntries { [it.getID().toString(), Mark.signature(it)] },
                measurements: putMeasurements(rois, targets),
                origin: placed,
            ).store(imageData, name)
            hierarchy.fireHierarchyChangedEvent(this)
            saved
        }
    }

    /** Change this analysis's measurements and nothing else. */
    void measure(List<PathObject> rois) {
        def manifest = Manifest.of(imageData, name) ?: new Manifest()
        manifest.measurements = putMeasurements(rois, annotationsFor(rois))
        manifest.store(imageData, name)
        hierarchy.fireHierarchyChangedEvent(this)
    }

    private List<PathObject> detections() {
        Mark.find(hierarchy.getFlattenedObjectList(null), name)
    }

    /** For each ROI the annotation with its ID, else one with its outline, else the ROI itself. */
    private List<PathObject> annotationsFor(List<PathObject> rois) {
        def annotations = hierarchy.getAnnotationObjects()
        Map byId = annotations.collectEntries { [it.getID(), it] }
        Map byOutline = annotations.collectEntries { [Mark.outline(it.getROI()), it] }
        rois.collect { byId[it.getID()] ?: byOutline[Mark.outline(it.getROI())] ?: it }
    }

    /** Returns the names that were written. Earlier ones go from every annotation, as it may be an ROI no more. */
    private List<String> putMeasurements(List<PathObject> rois, List<PathObject> targets) {
        List<Map> values = rois.collect { roi -> roi.getMeasurements().findAll { it.key.startsWith(PREFIX) } }
        def kept = (Mark.ANALYSES - name).collectMany { Manifest.of(imageData, it)?.measurements ?: [] }
        for (list in hierarchy.getAnnotationObjects()*.getMeasurementList())
            list.keySet().findAll { it.startsWith(PREFIX) && it !in kept }.each { list.remove(it) }
        targets.eachWithIndex { target, index -> target.getMeasurementList().putAll(values[index]) }
        values.collectMany { it.keySet() }.unique()
    }
}
