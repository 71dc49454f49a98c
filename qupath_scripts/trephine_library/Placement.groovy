package trephine_library

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.prep.PreparedGeometry
import org.locationtech.jts.geom.prep.PreparedGeometryFactory
import qupath.lib.objects.PathObject

/** Where objects stand in a hierarchy. QuPath's own insertion is not used, as it also moves the user's objects. */
@CompileStatic
class Placement {
    /** Each object under the smallest ROI that holds its anchor, else one that it overlaps, else `root`. */
    static Map<PathObject, List<PathObject>> byParent(
        List<PathObject> objects, List<PathObject> rois, PathObject root
    ) {
        List<PathObject> parents = rois.toSorted { PathObject it -> it.getROI().getArea() }
        List<PreparedGeometry> shapes = parents.collect { PreparedGeometryFactory.prepare(it.getROI().getGeometry()) }
        Map<PathObject, List<PathObject>> children = [:]
        for (PathObject object : objects) {
            int index = firstMeeting(shapes, Outlines.anchor(object))
            if (index < 0)
                index = firstMeeting(shapes, Outlines.of(object.getROI()))
            PathObject parent = index < 0 ? root : parents.get(index)
            if (!children.containsKey(parent))
                children.put(parent, new ArrayList<PathObject>())
            children.get(parent).add(object)
        }
        children
    }

    /** Whatever else lies below a removed object moves up to the nearest ancestor that stays. */
    static void remove(List<PathObject> objects) {
        Set<PathObject> outgoing = new HashSet<>(objects)
        for (PathObject object : objects) {
            for (PathObject child : object.getChildObjectsAsArray()) {
                if (outgoing.contains(child))
                    continue
                PathObject ancestor = object.getParent()
                while (outgoing.contains(ancestor))
                    ancestor = ancestor.getParent()
                ancestor.addChildObject(child)
            }
        }
        for (PathObject object : objects)
            object.getParent().removeChildObject(object)
    }

    private static int firstMeeting(List<PreparedGeometry> shapes, Geometry geometry) {
        for (int i = 0; i < shapes.size(); i++)
            if (shapes.get(i).intersects(geometry))
                return i
        -1
    }
}
