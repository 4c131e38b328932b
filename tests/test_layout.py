"""The order of the package's directories, and the absence of import cycles."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

from tests.support import ROOT

# A directory imports only from itself and from those before it.
LAYERS = (
    "core",
    "numerics",
    "io",
    "problems",
    "frames",
    "nn",
    "solutions",
    "solvers",
    "protocols",
    "inverse",
    "identification",
    "cli",
    "experiments",
)
PACKAGE = ROOT / "ermakov"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in [*ROOT.glob("*.py"), *PACKAGE.rglob("*.py"), *ROOT.glob("benchmarks/**/*.py")]
}


def find_imports(source):
    """Return the project's modules that `source` imports, at any depth and by any mechanism."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                names |= {alias.name for alias in aliases}
            case ast.ImportFrom(module=module, names=aliases, level=level):
                assert level == 0, f"line {node.lineno} has a relative import"
                submodules = (f"{module}.{alias.name}" for alias in aliases)
                names |= {name if name in MODULES else module for name in submodules}
            case ast.Call(func=function, args=[ast.Constant(value=name), *_]) if ast.unparse(
                function
            ).endswith(("import_module", "__import__")):
                names.add(name)
    return names & MODULES.keys()


def get_layer_index(module):
    """Return the index in LAYERS. The package root and the scripts come after every layer."""
    package, _, remainder = module.partition(".")
    directory = remainder.partition(".")[0]
    return LAYERS.index(directory) if package == "ermakov" and directory in LAYERS else len(LAYERS)


IMPORTS = {module: find_imports(path.read_text("utf-8")) for module, path in MODULES.items()}


def test_find_imports_sees_nested_lazy_conditional_and_dynamic_imports():
    source = """
lazy from ermakov.core import arrays
if TYPE_CHECKING:
    from ermakov.core.errors import InputError
def run():
    import ermakov.cli.main
    importlib.import_module("ermakov.nn.mlp")
"""
    expected = {"ermakov.core.arrays", "ermakov.core.errors", "ermakov.cli.main", "ermakov.nn.mlp"}
    assert find_imports(source) == expected


def test_package_root_holds_only_the_layers_and_the_entry_points():
    entries = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert entries == {*LAYERS, "__init__.py", "__main__.py"}


def test_directories_import_only_from_earlier_layers():
    violations = [
        f"{module} imports {dependency}"
        for module, dependencies in IMPORTS.items()
        for dependency in dependencies
        if get_layer_index(dependency) > get_layer_index(module)
    ]
    assert not violations, "\n".join(violations)


def test_import_graph_has_no_cycle():
    TopologicalSorter(IMPORTS).prepare()  # CycleError lists the modules


def test_class_and_type_names_are_unique():
    definitions = defaultdict(list)
    for module, path in MODULES.items():
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef | ast.TypeAlias):
                name = node.name if isinstance(node, ast.ClassDef) else node.name.id
                definitions[name].append(module)
    assert {name: modules for name, modules in definitions.items() if len(modules) > 1} == {}
