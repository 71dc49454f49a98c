// Exports the image's annotations and detections as GeoJSON, and their measurements as CSV.

// Each image gets a folder of its own in this one. A relative path starts in the project's folder.
def folder = 'trephine-export'

// No settings below.
import qupath.lib.scripting.QP
def script = new File(binding.variables['qupath.script.file'] ?: QP.buildPathInProject('scripts', 'unsaved'))
def library = new GroovyClassLoader(getClass().classLoader).tap { addURL(script.parentFile.toURI().toURL()) }
library.loadClass('trephine_library.Export').run(folder: folder, QP.getCurrentImageData(), { println it })
