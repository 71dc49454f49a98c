"""`trephine doctor`."""

import typer


def doctor() -> None:
    """Check QuPath, Java, the slide reader, the device and the model."""
    from trephine.doctor import diagnose

    healthy = True
    for finding in diagnose():
        print(f"{finding.status:8} {finding.part}: {finding.detail}", flush=True)
        if finding.remedy:
            print(f"{'':8} {finding.remedy}", flush=True)
        healthy &= finding.status != "broken"
    if not healthy:
        raise typer.Exit(1)
