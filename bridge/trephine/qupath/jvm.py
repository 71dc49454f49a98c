"""The one boundary to Java: QuPath's own JVM as paquo finds it, and Trephine's Groovy library inside it."""

import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from trephine.errors import EditedError, QuPathError, TrephineError
from trephine.qupath.compiled import library_jar
from trephine.qupath.sources import LIBRARY, SCRIPTS

OLDEST_VERSION = "0.5.0"
HOW_TO_INSTALL = (
    "Install QuPath 0.5 to 0.7 from https://qupath.github.io. If it is not in the usual place for programs, set "
    "PAQUO_QUPATH_DIR to its folder. `trephine doctor` checks the result. Slide files can be analysed without it."
)
_OPTIONS = "-Djava.awt.headless=true", "--enable-native-access=ALL-UNNAMED"
_STARTING = threading.Lock()


def installation() -> str:
    """The folder of QuPath's jars. Java is not started."""
    from paquo import settings
    from paquo._config import to_kwargs
    from paquo.jpype_backend import find_qupath

    try:
        return str(find_qupath(**to_kwargs(settings)).app_dir)
    except (ValueError, OSError) as error:
        raise QuPathError(f"QuPath was not found ({error}). {HOW_TO_INSTALL}") from error


def java(name: str) -> Any:
    """A class of Java or QuPath, by its full name."""
    import jpype

    class_loader()
    return jpype.JClass(name)


@cache
def library(name: str) -> Any:
    """A class of `qupath_scripts/trephine_library`."""
    import jpype

    return jpype.JClass(class_loader().loadClass(f"{LIBRARY}.{name}"))


def class_loader() -> Any:
    """The loader of the Groovy library. The first call starts Java."""
    with _STARTING:
        return _start()


@contextmanager
def java_errors(subject: object, kind: type[TrephineError] = QuPathError) -> Iterator[None]:
    """Raise what Java throws as one of Trephine's errors, with a message that starts with `subject`."""
    import jpype

    try:
        yield
    except jpype.JException as error:
        cause: Any = error
        while cause.getCause() is not None:
            cause = cause.getCause()
        thrown, message = str(cause.getClass().getName()), str(cause.getMessage() or "no further detail")
        if thrown == f"{LIBRARY}.Edited":
            raise EditedError(f"{subject}: {message}") from error
        if thrown == f"{LIBRARY}.Refusal":
            raise kind(f"{subject}: {message}") from error
        raise kind(f"{subject}: QuPath failed with {thrown.rpartition('.')[2]}: {message}") from error


@cache
def _start() -> Any:
    import jpype
    from paquo import settings

    folder = installation()
    users = settings.java_opts
    settings.java_opts = [*(shlex.split(users) if isinstance(users, str) else users), *_OPTIONS]
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        from paquo.java import QuPathVersion, qupath_version
    except (OSError, RuntimeError, TypeError, jpype.JException) as error:
        raise QuPathError(f"{folder}: QuPath's Java did not start ({error}). {HOW_TO_INSTALL}") from error
    if threading.current_thread() is threading.main_thread():
        # Java takes over Ctrl-C and would end the process before Python had tidied up.
        signal.signal(signal.SIGINT, on_interrupt)
    if qupath_version is None or qupath_version < QuPathVersion(OLDEST_VERSION):
        raise QuPathError(f"{folder}: QuPath {qupath_version} is too old. {HOW_TO_INSTALL}")

    # QuPath logs, with a stack trace on stdout, each reader that it tries in vain. Failures arrive as exceptions.
    jpype.JClass("org.slf4j.LoggerFactory").getLogger("ROOT").detachAndStopAllAppenders()
    # QuPath 0.5 leaves this to its window, and would otherwise take an MRXS slide for its own small preview.
    jpype.JClass("qupath.lib.images.servers.openslide.jna.OpenSlideLoader").tryToLoadQuietly()
    # QuPath leaves one core to its window, and there is none.
    cores = jpype.JClass("java.lang.Runtime").getRuntime().availableProcessors()
    threads = jpype.JClass("qupath.lib.common.ThreadTools")
    threads.setParallelism(cores)
    # Python could not exit while ImageJ's idle threads live, which is for ever.
    jpype.JClass("ij.util.ThreadUtil").threadPoolExecutor.setThreadFactory(threads.createThreadFactory("imagej-", True))
    loader = jpype.JClass("groovy.lang.GroovyClassLoader")(jpype.JClass("java.lang.ClassLoader").getSystemClassLoader())
    loader.addURL(jpype.JClass("java.io.File")(str(library_jar(jpype.JClass) or SCRIPTS)).toURI().toURL())
    return loader
