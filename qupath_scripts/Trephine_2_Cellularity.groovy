// Cellularity by the published protocol: adipocytes with ImageJ, nucleated cells with QuPath's cell detection.
// It measures the Tissue Boundaries annotations less the Artifact ones, and takes white from Background.

// Replace Trephine's objects even if you have edited them. They are first saved in trephine-backups.
def overwrite = false

// maxDarkness runs from 0 for glass to 1 for black. Regions above maxAreaUm2 are tears.
def adipocytes = [maxDarkness: 0.2, minAreaUm2: 300, maxAreaUm2: 20000, minCircularity: 0.3]

// The paper's settings of Analyze > Cell detection.
def cells = [
    requestedPixelSizeMicrons: 0.5, backgroundRadiusMicrons: 8.0, medianRadiusMicrons: 0.0, sigmaMicrons: 1.5,
    minAreaMicrons: 10.0, maxAreaMicrons: 400.0, threshold: 0.1, maxBackground: 2.0, cellExpansionMicrons: 5.0,
    watershedPostProcess: true, smoothBoundaries: true,
]

// The paper's rule on the nucleus. It misses most megakaryocytes: use Trephine 3 Analyse for those.
def megakaryocytes = [minEccentricity: 0.8, minCaliperUm: 20]

// No settings below.
import qupath.lib.scripting.QP
def script = new File(binding.variables['qupath.script.file'] ?: QP.buildPathInProject('scripts', 'unsaved'))
def library = new GroovyClassLoader(getClass().classLoader).tap { addURL(script.parentFile.toURI().toURL()) }
library.loadClass('trephine_library.Cellularity').run(
    overwrite: overwrite, adipocytes: adipocytes, cells: cells, megakaryocytes: megakaryocytes,
    QP.getCurrentImageData(), { println it })
