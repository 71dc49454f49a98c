"""White cells in smears: from images and projects to a differential count. The public functions are in `api`."""
