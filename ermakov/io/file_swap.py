"""Replace several files of one directory in a single step, and recover after a kill.

Swapping the directory itself would fail for a mount point or an unwritable parent, and would
detach any shell that has it as its working directory. So the files are swapped in place, through
a hidden work directory::

    new/        the staged files
    old/        the previous files
    current     a symlink to old/
    pending     a symlink to new/

1. Each affected name becomes a symlink to ``current/NAME``, which changes no content.
2. ``pending`` is renamed to ``current``. This is the commit: every name now has its new content.
3. `finish_swap` moves ordinary files back over the symlinks: those of new/ after the commit, and
   those of old/ before it. It is idempotent, so it is also the rollback and the recovery.

Without symlinks or hard links, step 1 moves the files to old/ instead. A kill can then leave some
names absent until `finish_swap` runs, but never an old file beside a new one.

The caller holds the directory's lock throughout.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from ermakov.io.files import is_os_metadata

WORK_DIRECTORY_NAME = ".ermakov-transaction"


class FileSwap:
    """One replacement of files in `directory`, which must be an absolute path."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._work_directory = directory / WORK_DIRECTORY_NAME
        self.staging_directory = self._work_directory / "new"
        self._backup_directory = self._work_directory / "old"
        self._current_link = self._work_directory / "current"
        self._pending_link = self._work_directory / "pending"
        self._is_commit_started = False

    def begin_swap(self) -> None:
        """Recover the swap of a killed process, and create an empty staging directory."""
        self.finish_swap()
        self._work_directory.mkdir()
        self._backup_directory.mkdir()
        self.staging_directory.mkdir()

    def list_staged_files(self) -> list[str]:
        """Return the names of the files that have been written to the staging directory."""
        return _list_files(self.staging_directory)

    def commit_swap(self, stale_filenames: Collection[str]) -> None:
        """Publish the staged files and remove `stale_filenames`, in one step."""
        filenames = sorted({*self.list_staged_files(), *stale_filenames})
        old_filenames = [name for name in filenames if os.path.lexists(self._directory / name)]
        # Windows cannot rename over a symlink to a directory, as the commit does.
        if os.name == "posix" and self._prepare_links(filenames, old_filenames):
            for name in filenames:
                self._get_link_path(name).replace(self._directory / name)
        else:
            self._pending_link.touch()
            for name in old_filenames:
                # A rename between two hard links of one file does nothing.
                (self._backup_directory / name).unlink(missing_ok=True)
                (self._directory / name).replace(self._backup_directory / name)
        self._is_commit_started = True
        self._pending_link.replace(self._current_link)

    @property
    def is_committed(self) -> bool:
        """Whether `commit_swap` reached its commit. Read it before rolling back."""
        return self._is_commit_started and not os.path.lexists(self._pending_link)

    def finish_swap(self) -> None:
        """Leave ordinary files, all new if committed or else all old, and no work directory."""
        if not os.path.lexists(self._work_directory):
            return
        has_commit = os.path.lexists(self._current_link) and not os.path.lexists(self._pending_link)
        source_directory = self.staging_directory if has_commit else self._backup_directory
        for name in _list_files(source_directory):
            path = self._directory / name
            # Anything else is the untouched old file, or one that the user wrote after a kill.
            if self._is_swap_link(path) or not os.path.lexists(path):
                (source_directory / name).replace(path)
        for path in filter(self._is_swap_link, self._directory.iterdir()):
            path.unlink()
        # `current` and `pending` are removed last, since they select the files to restore.
        for directory in (self.staging_directory, self._backup_directory, self._work_directory):
            if os.path.lexists(directory):
                shutil.rmtree(directory)

    def _prepare_links(self, filenames: list[str], old_filenames: list[str]) -> bool:
        """Create every link in the work directory. Return False if the filesystem cannot."""
        try:
            # In this order, since `current` without `pending` marks a commit.
            self._pending_link.symlink_to(self.staging_directory.name)
            self._current_link.symlink_to(self._backup_directory.name)
            for name in filenames:
                self._get_link_path(name).symlink_to(self._get_link_target(name))
            for name in old_filenames:
                backup_path = self._backup_directory / name
                os.link(self._directory / name, backup_path, follow_symlinks=False)
        except OSError:
            return False
        return True

    def _get_link_path(self, filename: str) -> Path:
        return self._work_directory / f"link-{filename}"

    def _get_link_target(self, filename: str) -> Path:
        """Return a relative path, so that the directory can be moved or copied before recovery."""
        return Path(WORK_DIRECTORY_NAME, self._current_link.name, filename)

    def _is_swap_link(self, path: Path) -> bool:
        return path.is_symlink() and path.readlink() == self._get_link_target(path.name)


def _list_files(directory: Path) -> list[str]:
    """Return the sorted names in `directory`, which may be absent, except OS metadata."""
    paths = directory.iterdir() if os.path.lexists(directory) else ()
    return sorted(path.name for path in paths if not is_os_metadata(path.name))
