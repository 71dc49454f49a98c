package trephine_library

import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardCopyOption

/** Writing files so that none is half written, and none is lost. */
class SafeFiles {
    /** `write` gets a writer of UTF-8 to a scratch file, which takes the place of `path` once it is whole. */
    static Path replace(Path path, Closure write) {
        Files.createDirectories(path.toAbsolutePath().getParent())
        Path scratch = path.resolveSibling(".${path.getFileName()}.${ProcessHandle.current().pid()}.partial")
        try {
            new FileOutputStream(scratch.toFile()).withCloseable { stream ->
                def writer = new BufferedWriter(new OutputStreamWriter(stream, 'UTF-8'))
                write(writer)
                writer.flush()
                stream.getFD().sync()
            }
            Files.move(scratch, path, StandardCopyOption.ATOMIC_MOVE)
        } finally {
            Files.deleteIfExists(scratch)
        }
    }

    /** `path`, or if that exists the same with a number. */
    static Path unused(Path path) {
        Path candidate = path
        for (int number = 2; Files.exists(candidate); number++)
            candidate = path.resolveSibling(path.getFileName().toString().replaceFirst(/(\.\w+)?$/, "-${number}\$1"))
        candidate
    }
}
