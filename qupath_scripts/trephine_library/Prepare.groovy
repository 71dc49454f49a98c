package trephine_library

import qupath.lib.images.ImageData
import qupath.lib.scripting.QP

import java.nio.file.Path

/** Gets an image ready to be outlined and analysed. */
class Prepare {
    static void run(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        image.requireCalibratedBrightfield()
        def hierarchy = imageData.getHierarchy()
        def lacking = [Classes.TISSUE, Classes.BACKGROUND].findAll { !Classes.areas(hierarchy.getAnnotationObjects(), it) }
        if (lacking) {
            // The tissue is found by Python, so that it is the outline that an analysis would choose by itself.
            List proposed = Python.ask(settings.python, image, ['qupath', 'propose'], [], say) { Path it -> GeoJson.read(it) }
            for (name in lacking) {
                def added = Classes.areas(proposed, name)
                hierarchy.addObjects(added)
                say(added ? "Proposed ${added.size()} ${name}; edit as needed" : "Found no ${name}; draw it if there is any")
            }
        }
        imageData.setImageType(ImageData.ImageType.BRIGHTFIELD_H_E)
        addClasses()
    }

    private static void addClasses() {
        def project = QP.getProject()
        if (Window.isOpen()) {
            Window.addClasses()
        } else if (project != null && Classes.addedTo(project.getPathClasses()) != project.getPathClasses()) {
            project.setPathClasses(Classes.addedTo(project.getPathClasses()))
            project.syncChanges()
        }
    }
}
