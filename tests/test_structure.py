"""What the static checks leave open."""

from graphlib import TopologicalSorter

import grimp

from tests.support.cache import CHECKOUT
from tests.support.tools import gdb_with_python39, run


def test_no_modules_import_each_other():
    """Imports inside functions and those only for types count too."""
    graph = grimp.build_graph("dbgplugin", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_every_module_compiles_on_python_39():
    """ruff and mypy pass some syntax that it lacks."""
    script = "import sys; print(len([compile(open(path, 'rb').read(), path, 'exec') for path in sys.argv[1:]]))"
    modules = (CHECKOUT / "dbgplugin").rglob("*.py")
    assert int(run(gdb_with_python39().with_name("python"), "-c", script, *modules).stdout) > 100
