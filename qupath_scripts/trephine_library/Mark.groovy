package trephine_library

import groovy.transform.CompileStatic
import qupath.lib.geom.Point2
import qupath.lib.objects.PathCellObject
import qupath.lib.objects.PathObject
import qupath.lib.roi.interfaces.ROI

import java.util.concurrent.ThreadLocalRandom

/**
 * Marks a detection as Trephine's, in its ID: a version 8 UUID, a kind that QuPath never makes.
 *
 *     7e9f14e5-AAFF-8rrr-rrrr-rrrrSSSSSSSS     A analysis, F format, r random, S signature when it was made
 *
 * An ID takes no extra memory, shows in no new column, and survives saving, undo and export. A copy that the user
 * makes gets a new ID, and so is theirs.
 */
@CompileStatic
class Mark {
    static final int FORMAT = 1
    /** The position of each is stored in IDs. */
    static final List<String> ANALYSES = ['marrow', 'leukocytes'].asImmutable()

    private static final long TREPHINE = 0x7e9f14e5L
    private static final long MIXER = -7046029254386353131L

    static void put(List<PathObject> detections, String analysis) {
        long prefix = (owner(analysis) << 24) | ((long) FORMAT << 16) | 0x8000L
        detections.parallelStream().forEach { PathObject it ->
            long random = ThreadLocalRandom.current().nextLong()
            long low = Long.MIN_VALUE | (random >>> 34 << 32) | Integer.toUnsignedLong(signature(it))
            it.setID(new UUID(prefix | (random & 0xfffL), low))
        }
    }

    static List<PathObject> find(Collection<PathObject> objects, String analysis) {
        long wanted = owner(analysis)
        List<PathObject> found = []
        for (PathObject object : objects) {
            UUID id = object.getID()
            if (object.isDetection() && id.version() == 8 && id.getMostSignificantBits() >>> 24 == wanted)
                found.add(object)
        }
        found
    }

    static long countChanged(Collection<PathObject> marked) {
        marked.parallelStream().filter { PathObject it -> (int) it.getID().getLeastSignificantBits() != signature(it) }
            .count()
    }

    /** Stands for a set of objects, whatever their order. */
    static String digest(Collection<PathObject> objects) {
        long sum = 0
        for (PathObject object : objects)
            sum += mix(object.getID().getMostSignificantBits(), object.getID().getLeastSignificantBits())
        Long.toHexString(sum)
    }

    /** Changes with an object's class, name, outline or nucleus; not with its measurements, colour, lock or parent. */
    static int signature(PathObject object) {
        long hash = mix(String.valueOf(object.getPathClass()).hashCode(), Objects.hashCode(object.getName()))
        hash = mix(hash, outline(object.getROI()))
        if (object.isCell())
            hash = mix(hash, outline(((PathCellObject) object).getNucleusROI()))
        (int) (hash >>> 32)
    }

    /** Of the distinct vertices to 0.01 px, because GeoJSON keeps no more, nor where a ring starts. */
    static long outline(ROI roi) {
        if (roi == null)
            return 0
        List<Point2> points = roi.getAllPoints()
        long[] vertices = new long[points.size()]
        for (int i = 0; i < vertices.length; i++)
            vertices[i] = (Math.round(points.get(i).getX() * 100d) << 32) + Math.round(points.get(i).getY() * 100d)
        Arrays.sort(vertices)
        long hash = mix(roi.getZ(), roi.getT())
        for (int i = 0; i < vertices.length; i++)
            if (i == 0 || vertices[i] != vertices[i - 1])
                hash = mix(hash, vertices[i])
        hash
    }

    private static long owner(String analysis) {
        if (!ANALYSES.contains(analysis))
            throw new Refusal("There is no analysis called ${analysis}.")
        (TREPHINE << 8) | ANALYSES.indexOf(analysis)
    }

    private static long mix(long hash, long value) {
        long mixed = (hash * MIXER + value) * MIXER
        mixed ^ (mixed >>> 29)
    }
}
