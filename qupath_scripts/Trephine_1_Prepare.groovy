// Sets the image type to H&E, adds Trephine's classes, and proposes Tissue Boundaries and a Background patch to edit.
// Your annotations stay, and a class that you have already drawn is not proposed.

// The Python that has Trephine. `trephine qupath install-scripts` fills this in.
def python = 'python'

// No settings below.
import qupath.lib.scripting.QP
def script = new File(binding.variables['qupath.script.file'] ?: QP.buildPathInProject('scripts', 'unsaved'))
def library = new GroovyClassLoader(getClass().classLoader).tap { addURL(script.parentFile.toURI().toURL()) }
library.loadClass('trephine_library.Prepare').run(python: python, QP.getCurrentImageData(), { println it })
