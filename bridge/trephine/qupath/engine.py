"""Groovy scripts, run as QuPath's script editor runs them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trephine.errors import InputError
from trephine.qupath.jvm import class_loader, java, java_errors
from trephine.qupath.sources import Setting, find_script, script_text


class Script:
    """A script, compiled once, with the imports that QuPath's script editor gives it."""

    def __init__(self, script: str | Path, settings: Mapping[str, Setting] = {}) -> None:
        self.path = find_script(script)
        text = script_text(self.path, settings)
        with java_errors(self.path, InputError):
            imports = java("org.codehaus.groovy.control.customizers.ImportCustomizer")()
            imports.addImports(*(core.getName() for core in java("qupath.lib.scripting.QP").getCoreClasses()))
            imports.addStaticStars("qupath.lib.scripting.QP")
            configuration = java("org.codehaus.groovy.control.CompilerConfiguration")()
            configuration.addCompilationCustomizers(imports)
            shell = java("groovy.lang.GroovyShell")(class_loader(), configuration)
            self._compiled = shell.parse(text, "QuPathScript.groovy")

    def run(self, data: Any, project: Any = None, *, quiet: bool = False) -> None:
        """Run on QuPath's `ImageData`. A script that is not `quiet` prints to stdout."""
        binding, qp = java("groovy.lang.Binding")(), java("qupath.lib.scripting.QP")
        binding.setVariable("qupath.script.file", str(self.path))
        binding.setVariable("args", java("java.lang.String")[0])
        if quiet:
            binding.setVariable("out", java("java.io.PrintWriter")(java("java.io.Writer").nullWriter()))
        self._compiled.setBinding(binding)
        qp.setBatchProjectAndImage(project, data)
        try:
            self._compiled.run()
        finally:
            qp.resetBatchProjectAndImage()
