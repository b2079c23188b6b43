import ast
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "hmnet_ros"
LAYERS = (
    "errors",
    "common",
    "events",
    "geometry",
    "recordings",
    "models",
    "inference",
    "render",
    "simulation",
    "datasets",
    "evaluation",
    "training",
    "nodes",
    "cli",
)
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports_of(path):
    """Every dotted name that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_a_layer_imports_only_from_the_layers_before_it():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for path in SOURCES
        for name in imports_of(path)
        if name[0] == "hmnet_ros"
        and LAYERS.index("nodes" if name[1] == "msg" else name[1]) > LAYERS.index(layer_of(path))
    ]
    assert wrong == []


def test_only_the_nodes_import_rclpy():
    layers = {layer_of(path) for path in SOURCES for name in imports_of(path) if name[0] == "rclpy"}
    assert layers == {"nodes"}


def test_no_folder_holds_more_than_sixteen_modules():
    sizes = Counter(path.parent for path in SOURCES if not path.name.startswith("__"))
    assert {folder: size for folder, size in sizes.items() if size > 16} == {}
