"""Counting many images, of which one failure stops none of the others."""

from trephine.errors import TrephineError
from trephine.leukocytes.folder import Folder
from trephine.leukocytes.image import Options, count_image
from trephine.progress import Progress, silent
from trephine.workspaces.entry import WriteBack

ANALYSIS = "leukocytes"


def count_all(folder: Folder, options: Options, progress: Progress) -> None:
    for number, (known, entry) in enumerate(folder.slides):
        progress("Typing white cells", number, len(folder.slides))
        try:
            if options.write_back and not options.overwrite:
                entry.refuse_if_edited(ANALYSIS)
            objects = folder.objects_path(known.name)
            counted = count_image(entry, known.name, objects, options, _if_long(progress))
            folder.accept(known, counted)
            if options.write_back:
                backup = folder.backup_path(known.name)
                entry.write_back(WriteBack(objects, counted.rois, backup, options.overwrite, ANALYSIS))
        except (TrephineError, OSError) as error:
            folder.fail(known, str(error).encode(errors="replace").decode())


def _if_long(progress: Progress) -> Progress:
    """A line for each of a thousand one-tile fields would drown the rest."""
    return lambda task, done, total: (progress if total > 1 else silent)(task, done, total)
