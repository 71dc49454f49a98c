package trephine_library

import com.google.gson.JsonObject
import qupath.lib.images.servers.ImageServerBuilder
import qupath.lib.io.GsonTools
import qupath.lib.scripting.QP

import java.nio.file.Files
import java.nio.file.Path
import java.util.concurrent.LinkedBlockingQueue

/** Asks the `trephine` command about the open image. The other end is trephine.workspaces.open_image. */
class Python {
    private static final int FORMAT = 1

    /**
     * Runs `python -m trephine COMMAND REQUEST OPTIONS`, and passes to `use` the path that it answers with.
     * Python never touches the project, so it and QuPath's window cannot overwrite each other.
     */
    static ask(String python, OpenImage image, List command, List options, Closure say, Closure use) {
        Path folder = Files.createTempDirectory('trephine-')
        try {
            Path request = folder.resolve('request.qupath-image')
            Files.writeString(request, describe(image))
            GeoJson.write(folder.resolve('annotations.geojson'), Analysis.usersAnnotations(image.imageData))
            // -P keeps a folder called trephine in QuPath's working directory from passing for the package.
            run([python, '-P', '-X', 'utf8', '-m', 'trephine', *command, request, *options]*.toString(), say)
            if (!Files.exists(folder.resolve('answer.txt')))
                throw new Refusal("Trephine returned nothing for ${image.name} with the options ${options}.")
            use(Path.of(Files.readString(folder.resolve('answer.txt'))))
        } finally {
            folder.toFile().deleteDir()
        }
    }

    private static String describe(OpenImage image) {
        def builder = image.imageData.getServer().getBuilder()
        if (builder == null)
            throw new Refusal("${image.name} exists only in QuPath's memory. Export it as OME-TIFF, and open that.")
        def request = new JsonObject()
        request.addProperty('format', FORMAT)
        request.add('builder', GsonTools.getInstance().toJsonTree(builder, ImageServerBuilder.ServerBuilder))
        if (image.entry()) {
            request.addProperty('projectCreated', QP.getProject().getCreationTimestamp())
            request.addProperty('entry', image.entry().getID())
        }
        request.toString()
    }

    private static void run(List<String> command, Closure say) {
        Process process
        try {
            process = new ProcessBuilder(command).redirectErrorStream(true).start()
        } catch (IOException ignored) {
            throw new Refusal("There is no Python at ${command[0]}. Run `trephine qupath install-scripts` on this " +
                'project from this computer, or correct `python` at the top of the script.')
        }
        // QuPath cancels a script by interrupting it, which a read would not notice, but a wait on a queue does.
        def lines = new LinkedBlockingQueue<Optional<String>>()
        Thread.startDaemon {
            try {
                process.getInputStream().eachLine('UTF-8') { lines.put(Optional.of(it)) }
            } catch (IOException ignored) {
                // The stream closes when Python is stopped.
            } finally {
                lines.put(Optional.empty())
            }
        }
        try {
            List<String> said = []
            for (def line = lines.take(); line.isPresent(); line = lines.take()) {
                say(line.get())
                said << line.get()
            }
            int status = process.waitFor()
            if (status != 0) {
                def errors = said.findAll { it.startsWith('Error: ') }.collect { it - 'Error: ' }
                throw new Refusal((errors ?: ["Python ended with status ${status}:", *said.takeRight(3)]).join(' '))
            }
        } catch (InterruptedException ignored) {
            throw new Refusal('Cancelled. The image is as it was.')
        } finally {
            // On Windows, a virtual environment's Python only launches the real one.
            process.descendants().forEach { it.destroy() }
            process.destroy()
        }
    }
}
