"""No rename of a class, a field or an argument changes a stored key or a file name."""

import importlib.util
import inspect
import json
import pkgutil
from typing import Annotated

import pytest
from pydantic import Field

import ermakov as ek
from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.settings import RunSettings
from ermakov.experiments.sweep.store import read_document, write_document
from ermakov.problems.serialization import EQUATIONS, INITIAL_STATE_KINDS
from tests.support import ROOT

# One line for each model, without its class name. Edit a line only to change a format on purpose.
LISTING_PATH = ROOT / "tests/data/stored_keys.txt"


def collect_subclasses(model):
    return {model}.union(*map(collect_subclasses, model.__subclasses__()))


def list_stored_models():
    """Return, for each model of the package, its file name if it has one and its keys in order."""
    package_modules = pkgutil.walk_packages(ek.__path__, "ermakov.")
    report_modules = pkgutil.iter_modules([ROOT / "benchmarks/reports"], "benchmarks.reports.")
    for module in [*package_modules, *report_modules]:
        source = importlib.util.find_spec(module.name).loader.get_source(module.name)
        if "Stored" in source:  # others may need optional libraries
            importlib.import_module(module.name)
    lines = []
    for model in collect_subclasses(StoredModel):
        if model.__module__.startswith(("ermakov.", "benchmarks.")) and model.model_fields:
            keys = [field.serialization_alias or name for name, field in model.model_fields.items()]
            prefix = f"{model.filename}: " if hasattr(model, "filename") else ""
            lines.append(prefix + " ".join(keys))
    return sorted(lines)


def test_stored_models_keep_their_keys_in_order():
    assert list_stored_models() == LISTING_PATH.read_text().splitlines()


def test_constructors_keep_the_argument_names_that_files_use():
    constructors = EQUATIONS | INITIAL_STATE_KINDS
    actual = {
        key: " ".join(
            name
            for name, parameter in inspect.signature(constructor).parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        )
        for key, constructor in constructors.items()
    }
    assert actual == {
        "fokker-planck": "D gamma center drift initial T",
        "schrodinger": "omega2 center force potential g mass hbar initial T",
        "porous-medium": "exponent D gamma center initial T",
        "gaussian": "mean covariance momentum",
        "equilibrium": "",
        "eigenstate": "n",
    }


class OriginalSettings(RunSettings):
    rung: str
    steps: int = 1
    label = property(lambda _: "run")


class RenamedSettings(RunSettings):
    variant: Annotated[str, Field(alias="rung")]
    step_count: Annotated[int, Field(alias="steps")] = 1
    label = property(lambda _: "run")


class RenamedDocument(StoredDocument):
    settings: RenamedSettings


@pytest.mark.parametrize("step_count", [1, 2])
def test_aliased_rename_keeps_the_record_name(step_count):
    renamed = RenamedSettings(variant="pinn", step_count=step_count)
    assert renamed.name == OriginalSettings(rung="pinn", steps=step_count).name


def test_aliased_field_is_written_and_read_only_under_its_stored_key(tmp_path):
    path = tmp_path / "document.json"
    document = RenamedDocument(settings=RenamedSettings(variant="pinn"))
    write_document(path, document)
    assert json.loads(path.read_text())["settings"] == {"rung": "pinn", "steps": 1}
    assert read_document(path, RenamedDocument) == document
    path.write_text(path.read_text().replace("rung", "variant"))
    with pytest.raises(ValueError, match="is corrupt"):
        read_document(path, RenamedDocument)


def test_model_copy_rejects_the_old_name_of_a_field():
    settings = RenamedSettings(variant="pinn")
    assert settings.model_copy(update={"step_count": 5}).step_count == 5
    with pytest.raises(ValueError, match=r"field names of RenamedSettings; got \['steps'\]"):
        settings.model_copy(update={"steps": 5})
