"""Where slides and their annotations come from: plain files, or a QuPath project."""
