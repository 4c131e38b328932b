"""Tests that pyproject.toml, requirements.txt and CITATION.cff agree with the code."""

import re
import tomllib

from packaging.requirements import Requirement
from ruamel.yaml import YAML

import ermakov
from tests.support import ROOT, run_python

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
CITATION = ROOT / "CITATION.cff"


def test_wheel_lists_every_top_level_script_except_deposit():
    modules = PYPROJECT["tool"]["setuptools"]["py-modules"]
    assert sorted(modules) == sorted({path.stem for path in ROOT.glob("*.py")} - {"deposit"})


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    extras = PYPROJECT["project"]["optional-dependencies"]
    for line in PYPROJECT["project"]["dependencies"] + extras["cluster"] + extras["dev"]:
        requirement = Requirement(line)
        assert pins[requirement.name] in requirement.specifier, line


def test_citation_matches_cff_schema():
    schema = "vendor.citation-file-format"
    result = run_python("-m", "check_jsonschema", "--builtin-schema", schema, CITATION)
    assert result.returncode == 0, result.stdout + result.stderr


def test_citation_matches_package_metadata():
    citation = YAML(typ="safe").load(CITATION)
    assert citation["version"] == ermakov.__version__
    assert citation["authors"] == PYPROJECT["project"]["authors"]
    assert citation["license"] == PYPROJECT["project"]["license"]


def test_doi_and_zenodo_metadata_appear_only_in_citation():
    assert not (ROOT / ".zenodo.json").exists()  # Zenodo would read it instead
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "pyproject.toml"]:
        assert not re.search(r"zenodo\.(\d|x|<)", path.read_text(), re.IGNORECASE), path
