"""Pack the current commit for Zenodo, with its results, weights, figures and checksums.

The same commit gives the same bytes. `verify` checks an unpacked deposit, and needs no git.
"""

import hashlib
import io
import re
import stat
import subprocess
import tarfile
import time
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError
from ermakov.io.checksums import (
    CHECKSUM_FILENAME,
    find_changed_files,
    format_checksums,
    read_checksums,
)
from ermakov.io.files import is_os_metadata, require_writable_directory, write_atomically

VERSION_FILE = "ermakov/core/version.py"
MAX_LISTED_PATH_COUNT = 5  # keeps an error message short
# These override the user's git settings that would change the archive.
GIT_OVERRIDES = ("-c", "core.autocrlf=false", "-c", "core.attributesFile=", "-c", "tar.umask=0022")


def run_git(*arguments: str) -> bytes:
    """Run git with `arguments` and return its output; raise `InputError` if it fails."""
    result = subprocess.run(["git", *arguments], capture_output=True, check=False)
    if result.returncode:
        raise InputError(f"git failed: {result.stderr.decode(errors='replace')}")
    return result.stdout


def require_clean_checkout() -> None:
    """Raise `InputError` unless the working directory is the root of an unmodified checkout."""
    # git itself would find any repository that encloses an unpacked deposit.
    if not (Path(".git").exists() and Path(VERSION_FILE).exists()):
        raise InputError(f"run deposit.py at the root of an ermakov checkout, not in {Path.cwd()}")
    status = run_git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    # An entry is two status characters, a space and the path.
    changed_paths = [entry[3:] for entry in status.decode(errors="replace").split("\0") if entry]
    if paths := [path for path in changed_paths if not is_os_metadata(path)]:
        listing = ", ".join(paths[:MAX_LISTED_PATH_COUNT])
        if len(paths) > MAX_LISTED_PATH_COUNT:
            listing += f" and {len(paths) - MAX_LISTED_PATH_COUNT} more"
        raise InputError(f"a deposit holds one commit; commit or remove the changes to {listing}")


def read_committed_files(commit: str) -> tuple[dict[str, bytes], set[str]]:
    """Return the content of each file of `commit` by path, and the paths of the executable files.

    Raises
    ------
    InputError
        If the commit contains a symbolic link, which not every system can unpack.
    """
    files = {}
    executables = set()
    tar_content = run_git(*GIT_OVERRIDES, "archive", "--format=tar", commit)
    with tarfile.open(fileobj=io.BytesIO(tar_content)) as archive:
        for member in archive:
            if member.issym():
                raise InputError(f"{member.name} is a link, which is not portable; commit a copy")
            if stream := archive.extractfile(member):
                files[member.name] = stream.read()
                if member.mode & stat.S_IXUSR:
                    executables.add(member.name)
    return files, executables


def create_zip(
    root_name: str, files: Mapping[str, bytes], executables: Collection[str], timestamp: int
) -> bytes:
    """Create a reproducible zip archive. It is uncompressed, because builds of zlib differ.

    Parameters
    ----------
    root_name : str
        The directory in the archive that contains every file.
    files : mapping of str to bytes
        The content of each file, by its path within that directory.
    executables : collection of str
        The paths of the files to mark as executable.
    timestamp : int
        The modification time of every file, in seconds since the Unix epoch.

    Returns
    -------
    bytes
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(files):
            entry = zipfile.ZipInfo(f"{root_name}/{path}", time.gmtime(timestamp)[:6])
            entry.create_system = 3  # Unix, on whichever system the archive is built
            # The upper 16 bits hold the Unix file mode.
            entry.external_attr = (stat.S_IFREG | (0o755 if path in executables else 0o644)) << 16
            archive.writestr(entry, files[path])
    return buffer.getvalue()


def build_deposit(*, out: Path = Path("dist")) -> None:
    """Write the deposit of the current commit, and print its checksum.

    Parameters
    ----------
    out
        The output directory for ermakov-VERSION.zip.
    """
    require_clean_checkout()
    require_writable_directory(out)
    commit = run_git("rev-parse", "--verify", "HEAD").decode().strip()
    timestamp = int(run_git("show", "--no-patch", "--no-show-signature", "--format=%ct", commit))
    files, executables = read_committed_files(commit)
    # Read the version from the commit, because the imported ermakov may be another installation.
    if not (version := re.search(rb'^__version__ = "(.+)"', files[VERSION_FILE], re.MULTILINE)):
        raise InputError(f'{VERSION_FILE} has no line __version__ = "..."; add one and commit it')
    files["COMMIT"] = f"{commit}\n".encode()
    files[CHECKSUM_FILENAME] = format_checksums(files).encode()
    root_name = f"ermakov-{version[1].decode()}"
    path = out / f"{root_name}.zip"
    content = create_zip(root_name, files, executables, timestamp)
    write_atomically(path, content)
    print(f"{path}: {len(files)} files of commit {commit[:12]}, {len(content) / 1e6:.1f} MB")
    print(f"SHA-256: {hashlib.sha256(content).hexdigest()}")


def verify_deposit(directory: Path = Path(), /) -> None:
    """List every file of an unpacked deposit that is changed, missing or added.

    Parameters
    ----------
    directory
        The directory that contains SHA256SUMS.
    """
    checksums = read_checksums(directory)
    differences = find_changed_files(directory, checksums)
    for path, difference in differences.items():
        print(f"{difference}: {path}")
    if differences:
        first_path, *other_paths = differences
        summary = f"{first_path} is {differences[first_path]}"
        suffix = f", and {len(other_paths)} more" if other_paths else ""
        raise InputError(f"the deposit does not match its checksums: {summary}{suffix}")
    print(f"All {len(checksums)} files match their checksums, and none was added.")


app = create_app("deposit.py", __doc__, build_deposit)
app.command(verify_deposit, name="verify")

if __name__ == "__main__":
    run_app(app)
