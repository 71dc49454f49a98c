// Finds cells, megakaryocytes, fat and bone with Trephine's network, in the ROIs as they now stand, saved or not.
// Progress appears below the script. To cancel, choose Run > Kill running script.

// Replace Trephine's objects even if you have edited them. They are first saved in trephine-backups.
def overwrite = false

// Where tables and reports go. A relative path starts in the project's folder.
def results = 'trephine-results'

// Further options of `trephine analyze`, such as ['--model', 'C:/models/our-lab.safetensors', '--roi-class', 'Marrow'].
def options = []

// The Python that has Trephine. `trephine qupath install-scripts` fills this in.
def python = 'python'

// No settings below.
import qupath.lib.scripting.QP
def script = new File(binding.variables['qupath.script.file'] ?: QP.buildPathInProject('scripts', 'unsaved'))
def library = new GroovyClassLoader(getClass().classLoader).tap { addURL(script.parentFile.toURI().toURL()) }
library.loadClass('trephine_library.Results').analyse(
    overwrite: overwrite, results: results, options: options, python: python, QP.getCurrentImageData(), { println it })
