"""The structure of src/van_agent."""

import ast
import re
from pathlib import Path

import pytest

import van_agent
from van_agent.modes import MODES

SOURCE_DIRECTORY = Path(van_agent.__file__).parent
# A module may import from its own row and from the rows below it.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["bootstrap"],
    ["preload"],
    ["modes"],
    ["commands"],
    ["services"],
    ["output"],
    ["cycle"],
    ["bucket", "ledger", "spool", "stcp", "config"],
    ["messages"],
    ["domain"],
    ["system"],
    ["__init__", "__version__"],
]
MAX_CONSTRUCTOR_PARAMETERS = 8
PORTUGUESE_WORD = re.compile(r"\b(de|da|em|para|com|sem|que|uma?|os|foi|pelo|pela)\b|[ãõçáéíóúâêô]")


@pytest.fixture(scope="module")
def syntax_trees():
    """Each module's syntax tree, by its dotted name inside the package."""
    paths = SOURCE_DIRECTORY.rglob("*.py")
    return {
        ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in paths
    }


def list_imports(syntax_trees):
    """Return each (importing module, imported dotted name)."""
    return [
        (module, f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name)
        for module, tree in syntax_trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]


def get_package(module):
    return module.removeprefix("van_agent.").partition(".")[0]


def test_imports_point_down(syntax_trees):
    depths = {package: depth for depth, row in enumerate(LAYERS) for package in row}
    imports = [(module, name) for module, name in list_imports(syntax_trees) if name.startswith("van_agent.")]
    assert imports and [pair for pair in imports if depths[get_package(pair[1])] < depths[get_package(pair[0])]] == []


@pytest.mark.parametrize(
    ("library_prefixes", "expected_packages"),
    [
        (("boto",), {"bucket"}),
        (("moto", "stcp_encenado", "tests"), set()),
        (("ctypes", "fcntl", "msvcrt", "subprocess"), {"system"}),
    ],
    ids=["boto", "test-tools", "platform"],
)
def test_library_is_confined_to_its_package(syntax_trees, library_prefixes, expected_packages):
    imports = list_imports(syntax_trees)
    assert {get_package(module) for module, name in imports if name.startswith(library_prefixes)} == expected_packages


def test_domain_imports_no_file_operations(syntax_trees):
    forbidden_prefixes = ("os", "shutil", "van_agent.system.files", "van_agent.system.lock")
    imports = [pair for pair in list_imports(syntax_trees) if get_package(pair[0]) == "domain"]
    assert imports and [pair for pair in imports if pair[1].startswith(forbidden_prefixes)] == []


def test_no_constructor_has_too_many_parameters(syntax_trees):
    """`self` does not count."""
    counts = [
        (module, node.lineno, sum(isinstance(child, ast.arg) for child in ast.iter_child_nodes(node.args)) - 1)
        for module, tree in syntax_trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.name == "__init__"
    ]
    assert counts and [entry for entry in counts if entry[2] > MAX_CONSTRUCTOR_PARAMETERS] == []


@pytest.mark.parametrize("mode", MODES)
def test_entry_point_of_each_mode_exists(mode):
    assert callable(MODES[mode].load_entry_point())


def test_portuguese_prose_is_only_in_messages(syntax_trees):
    """Prose has a space, unlike a stored name. Docstrings are English, but may name SAÍDA."""
    literals = []
    for module, tree in syntax_trees.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
        literals += [(module, node.value) for node in constants if isinstance(node.value, str) and " " in node.value]
    prose = [(module, text) for module, text in literals if PORTUGUESE_WORD.search(text)]
    assert prose and [(module, text) for module, text in prose if get_package(module) != "messages"] == []
