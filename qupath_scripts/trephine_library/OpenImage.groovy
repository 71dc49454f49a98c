package trephine_library

import com.google.gson.JsonObject
import qupath.lib.common.GeneralTools
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject
import qupath.lib.scripting.QP

import java.nio.file.Path

/** The image that a script runs on: in the window, in "Run for project" or headless, with or without a project. */
class OpenImage {
    /** Nuclei cannot be told apart in coarser pixels. */
    private static final double COARSEST_PIXEL_UM = 1.1

    final ImageData imageData
    final String name

    OpenImage(ImageData imageData) {
        if (imageData == null)
            throw new Refusal('No image is open. Open one, or choose Run > Run for project.')
        this.imageData = imageData
        this.name = imageData.getServer().getMetadata().getName()
    }

    /** The project's entry for this image, else null. */
    def entry() {
        QP.getProject()?.getEntry(imageData)
    }

    /** A relative `path` starts in the project's folder, or without one beside the slide. It may be a number. */
    Path resolve(Object path) {
        Path anchor = QP.getProject()?.getPath() ?: GeneralTools.toPath(imageData.getServer().getURIs().first())
        anchor.toAbsolutePath().resolveSibling(path.toString())
    }

    /** The image's name as a file name without an extension. */
    String stem() {
        GeneralTools.stripExtension(name).replaceAll(/[\\\/:*?"<>|\p{Cntrl}]|^\./, '_').take(100)
    }

    /** As `stem`, and unlike that of any other entry. */
    String uniqueStem() {
        entry() ? "${stem()} (entry ${entry().getID()})" : stem()
    }

    void requireBrightfield() {
        def server = imageData.getServer()
        if (server.nZSlices() > 1 || server.nTimepoints() > 1)
            throw new Refusal("${name} has ${server.nZSlices()} z-planes and ${server.nTimepoints()} time points. " +
                'Trephine measures one plane of H&E in colour.')
        if (!server.isRGB() || imageData.isFluorescence())
            throw new Refusal("${name} is not a brightfield RGB image.")
    }

    void requireCalibratedBrightfield() {
        requireBrightfield()
        double pixelUm = imageData.getServer().getPixelCalibration().getAveragedPixelSizeMicrons()
        if (pixelUm.isNaN())
            throw new Refusal("${name} has no pixel size. Set its pixel width and height in the Image tab.")
        if (pixelUm > COARSEST_PIXEL_UM)
            throw new Refusal("${name} has pixels of ${pixelUm.round(2)} \u00b5m, too coarse to see nuclei. " +
                'If that size is wrong, correct it in the Image tab.')
    }

    /** Changes when the user adds, removes, reclassifies or reshapes an annotation. */
    String annotationState() {
        imageData.getHierarchy().getAnnotationObjects().collect { "${it.getID()} ${Mark.signature(it)}" }.sort().join()
    }

    /** Replace Trephine's objects, unless the annotations have left the `state` that the results were made from. */
    void replace(
        List<PathObject> objects, List<PathObject> rois, JsonObject origin, String state, boolean overwrite, Closure say
    ) {
        if (annotationState() != state)
            throw new Refusal("The annotations of ${name} changed during the analysis. Run the script again.")
        Path backup = resolve('trephine-backups').resolve(uniqueStem() + '.geojson')
        Path saved = new Analysis(imageData).replace(objects, rois, origin, overwrite, backup)
        if (saved)
            say("The edited objects were saved to ${saved}")
        say("${objects.size()} objects are now in ${name}")
    }
}
