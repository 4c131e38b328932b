"""Temporary git repositories, so that tests need neither the history nor a clean working tree."""

import os
import shutil
import subprocess

from tests.support import ROOT


def run_git(directory, *arguments):
    """Run git in `directory` with a fixed user and date, and return its stripped output."""
    # A hook's GIT_DIR would send these commands to the real repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    environment["GIT_COMMITTER_DATE"] = "2001-02-03T04:05:06Z"
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "gc.auto=0"]
    command = ["git", *settings, "-c", "core.compression=0", *arguments]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True).strip()


def commit_all(directory):
    """Commit every file in `directory`, creating a repository if needed, and return `directory`."""
    run_git(directory, "init", "--quiet")
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--quiet", "--message", "Add all files")
    return directory


def create_checkout(directory):
    """Copy the working tree into a new repository at `directory`, and return `directory`."""
    patterns = [line.strip("/") for line in (ROOT / ".gitignore").read_text().splitlines()]
    # COMMIT and SHA256SUMS exist when the tests run in an unpacked deposit.
    ignore = shutil.ignore_patterns(*patterns, ".git", "COMMIT", "SHA256SUMS")
    return commit_all(shutil.copytree(ROOT, directory, ignore=ignore))
