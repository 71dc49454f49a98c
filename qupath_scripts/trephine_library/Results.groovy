package trephine_library

import qupath.lib.images.ImageData

import java.nio.file.Path

/** Brings a slide's results into the open image, from a new analysis or from a results folder. */
class Results {
    static void analyse(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        image.requireBrightfield()
        Settings.requireList('options', settings.options)
        def options = ['--out', image.resolve(settings.results), '--overwrite', *settings.options]
        Path report = fetch(settings, image, ['analyze'], options, say).resolve('report.html')
        say("Report: ${report}")
        if (Window.shows(imageData))
            Window.offer(report)
    }

    static void load(Map settings, ImageData imageData, Closure say) {
        def image = new OpenImage(imageData)
        fetch(settings, image, ['qupath', 'find-results'], [image.resolve(settings.results)], say)
    }

    private static Path fetch(Map settings, OpenImage image, List command, List options, Closure say) {
        if (!settings.overwrite)
            new Analysis(image.imageData).refuseIfEdited()
        String state = image.annotationState()
        Python.ask(settings.python, image, command, options, say) { Path folder ->
            def objects = GeoJson.read(folder.resolve('detections.geojson')).findAll { it.isDetection() }
            def rois = GeoJson.read(folder.resolve('rois.geojson'))
            image.replace(objects, rois, Origin.ofRecord(folder.resolve('run.json')), state, settings.overwrite, say)
            folder
        }
    }
}
