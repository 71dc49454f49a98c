package trephine_library

import java.nio.file.Path

/** All that needs QuPath's window. Its classes are loaded by name, so that the rest compiles and runs without one. */
class Window {
    static boolean isOpen() {
        Thread.getAllStackTraces().keySet().any { it.getName() == 'JavaFX Application Thread' } && gui() != null
    }

    /** Whether the user is looking at this image, and not waiting for "Run for project". */
    static boolean shows(imageData) {
        isOpen() && gui().getImageData()?.is(imageData)
    }

    static void offer(Path report) {
        if (Class.forName('qupath.fx.dialogs.Dialogs').showYesNoDialog('Trephine', 'Open the report?'))
            Class.forName('qupath.lib.gui.QuPathGUI').openInBrowser(report.toUri().toString())
    }

    /** The window keeps a list of its own, which it passes on to the project. */
    static void addClasses() {
        Class.forName('javafx.application.Platform').runLater {
            def available = gui().getAvailablePathClasses()
            available.addAll(Classes.addedTo(available).drop(available.size()))
        }
    }

    private static gui() {
        Class.forName('qupath.lib.gui.QuPathGUI').getInstance()
    }
}
