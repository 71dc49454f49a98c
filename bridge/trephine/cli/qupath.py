"""`trephine qupath`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from trephine.cli.console import progress_display
from trephine.cli.options import MppOption, RemapOption, remapping
from trephine.errors import UsageError
from trephine.qupath.outcome import Outcome

app = typer.Typer(
    help="Make a QuPath project, give it Trephine's scripts, or run a script over it.", no_args_is_help=True
)

_Project = Annotated[Path, typer.Argument(metavar="PROJECT", help="A .qpproj or its folder.")]


@app.command()
def create(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="A slide or a folder of slides.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the project.")],
    mpp: MppOption = None,
) -> None:
    """Make a project from slides and the GeoJSON beside them."""
    from trephine.qupath.create import create_project

    with progress_display() as progress:
        outcomes = create_project(inputs, out, mpp=mpp, progress=progress)
    _conclude(outcomes, f"Open {out / 'project.qpproj'} in QuPath.")


@app.command("install-scripts")
def install_scripts(project: _Project) -> None:
    """Put the scripts into a project, pointing at this Python."""
    from trephine.qupath.scripting import install_scripts

    installed = install_scripts(project)
    print(f"{len(installed)} scripts are in {installed[0].parent}. In QuPath, see Automate > Project scripts.")


@app.command()
def run(
    project: _Project,
    script: Annotated[
        str, typer.Argument(metavar="SCRIPT", help="A Groovy file, or prepare, cellularity, analyse, export or import.")
    ],
    setting: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the script, as JSON or text.")
    ] = None,
    remap: RemapOption = None,
) -> None:
    """Run a script on each image of a project, and save."""
    from trephine.qupath.run import run_script

    settings = dict(map(_setting, setting or ()))
    with progress_display() as progress:
        outcomes = run_script(project, script, settings=settings, remap=remapping(remap), progress=progress)
    _conclude(outcomes)


@app.command(hidden=True)
def propose(request: Path) -> None:
    """For the Prepare script."""
    from trephine.qupath.propose import propose_annotations

    propose_annotations(request)


@app.command("find-results", hidden=True)
def find_results(request: Path, results: Path) -> None:
    """For the Import script."""
    from trephine.qupath.find_results import find_results

    find_results(request, results)


def _setting(pair: str) -> tuple[str, Any]:
    name, equals, text = pair.partition("=")
    if not (name and equals):
        raise UsageError(f"--set takes NAME=VALUE; it got '{pair}'.")
    try:
        return name, json.loads(text, parse_constant=str)
    except ValueError:
        return name, text


def _conclude(outcomes: list[Outcome], advice: str = "") -> None:
    failed = [outcome for outcome in outcomes if outcome.error]
    for outcome in outcomes:
        print(f"{'failed' if outcome.error else 'ok':6}  {outcome.image}")
    for outcome in failed:
        print(f"Error: {outcome.image}: {outcome.error}", file=sys.stderr)
    print(f"{len(outcomes) - len(failed)} ok, {len(failed)} failed. {advice}".strip())
    if failed:
        raise typer.Exit(1)
