package trephine_library

import qupath.lib.common.ColorTools
import qupath.lib.objects.PathObject
import qupath.lib.objects.classes.PathClass

/** The classes that the scripts read and write. A test holds them equal to those of trephine.objects.classes. */
class Classes {
    static final String TISSUE = 'Tissue Boundaries'
    static final String BACKGROUND = 'Background'
    static final String ARTIFACT = 'Artifact'
    static final String MEGAKARYOCYTE = 'Megakaryocyte'
    static final String MYELOID_CELL = 'Myeloid cell'
    static final String ADIPOCYTE = 'Adipocyte'
    static final String BONE = 'Bone'

    private static final Map<String, List<Integer>> COLOURS = [
        (TISSUE): [88, 85, 121], (BACKGROUND): [150, 150, 150], (ARTIFACT): [40, 40, 40],
        (MEGAKARYOCYTE): [0, 70, 255], (MYELOID_CELL): [0, 190, 90], (ADIPOCYTE): [240, 190, 0], (BONE): [0, 190, 220],
    ]
    private static final Map<String, String> SPELLINGS =
        COLOURS.keySet().collectEntries { [it.toLowerCase(Locale.ROOT), it] } +
        ['bg': BACKGROUND, 'artefact': ARTIFACT, 'tissue boundary': TISSUE]

    /** A class that QuPath already knows keeps the colour that the user gave it. */
    static PathClass named(String name) {
        List<Integer> rgb = COLOURS[name]
        PathClass.fromString(name, ColorTools.packRGB(rgb[0], rgb[1], rgb[2]))
    }

    /** `existing`, then those of Trephine's classes that it lacks in any spelling. */
    static List<PathClass> addedTo(Collection<PathClass> existing) {
        def present = existing.findAll { !it.isDerivedClass() }.collect { known(it) }
        existing.toList() + (COLOURS.keySet() - present).collect { named(it) }
    }

    /** Trephine's spelling of a class or of the class that it derives from, else null. */
    static String known(PathClass pathClass) {
        SPELLINGS[pathClass?.getBaseClass()?.getName()?.trim()?.replaceAll(/\s+/, ' ')?.toLowerCase(Locale.ROOT)]
    }

    static List<PathObject> areas(Collection<PathObject> objects, String name) {
        objects.findAll { it.getROI().isArea() && known(it.getPathClass()) == name }.toList()
    }
}
