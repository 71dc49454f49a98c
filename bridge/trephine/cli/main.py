"""The `trephine` command: its sub-commands and exit statuses."""

import gc
import io
import sys

import typer

from trephine.cli import analyze, cohort, doctor, leukocytes, qupath, simulation, training
from trephine.errors import TrephineError, UsageError
from trephine_models.errors import ModelError

app = typer.Typer(
    help="Measure H&E bone marrow biopsies. Research software: not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(simulation.demo)
app.command()(analyze.analyze)
app.command()(analyze.measure)
app.command()(training.train)
app.command()(training.evaluate)
app.command()(training.compare)
app.command()(simulation.simulate)
app.add_typer(cohort.app, name="cohort")
app.add_typer(leukocytes.app, name="leukocytes")
app.add_typer(qupath.app, name="qupath")
app.command()(doctor.doctor)


def main() -> None:
    """Exit 0 if everything asked for was done, 1 if some input failed, 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe has a code page, which lacks the letters of many patients' and files' names.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="trephine")
    except (TrephineError, ModelError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # Python would search all objects for cycles on its way out.
