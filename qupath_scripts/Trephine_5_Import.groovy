// Brings this image's objects and ROI measurements in from a results folder of `trephine analyze`.

// The folder that holds slides.csv. A relative path starts in the project's folder. Use / between folders.
def results = 'trephine-results'

// Replace Trephine's objects even if you have edited them. They are first saved in trephine-backups.
def overwrite = false

// The Python that has Trephine. `trephine qupath install-scripts` fills this in.
def python = 'python'

// No settings below.
import qupath.lib.scripting.QP
def script = new File(binding.variables['qupath.script.file'] ?: QP.buildPathInProject('scripts', 'unsaved'))
def library = new GroovyClassLoader(getClass().classLoader).tap { addURL(script.parentFile.toURI().toURL()) }
library.loadClass('trephine_library.Results').load(
    overwrite: overwrite, results: results, python: python, QP.getCurrentImageData(), { println it })
