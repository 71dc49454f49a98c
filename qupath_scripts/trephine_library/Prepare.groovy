package trephine_library

import qupath.lib.images.ImageData
import qupath.lib.scripting.QP

/** Gets an image ready to be outlined and analysed. */
class Prepare {
    static void run(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        image.requireCalibratedBrightfield()
        def hierarchy = imageData.getHierarchy()
        def drawn = hierarchy.getAnnotationObjects()
        def lacking = [Classes.TISSUE, Classes.BACKGROUND].findAll { !Classes.areas(drawn, it) }
        if (lacking) {
            // The tissue is found by Python, so that it is the outline that an analysis would choose by itself.
            List proposed = Python.ask(settings.python, image, ['qupath', 'propose'], [], say) { GeoJson.read(it) }
            for (name in lacking) {
                def added = Classes.areas(proposed, name)
                hierarchy.addObjects(added)
                say(added ? "Proposed ${added.size()} ${name} to edit" : "Found no ${name}; draw it if there is any")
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
