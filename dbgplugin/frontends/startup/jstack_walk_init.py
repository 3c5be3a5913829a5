"""Loads the plugin: gdb sources this file, and lldb imports it.

It is alone in its folder because lldb puts that folder on sys.path.
"""


def _import_jstack_walk() -> bool:
    """Imports the package that holds this file, and nothing beside it, which may be built for another Python."""
    import importlib.util
    import os
    import sys

    if sys.hexversion < 0x03090000:
        sys.stderr.write(
            "jstack-walk needs a debugger with Python 3.9 or later; 'jstack-walk core' needs no debugger\n"
        )
        return False
    if "dbgplugin" not in sys.modules:
        package = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
        spec = importlib.util.spec_from_file_location("dbgplugin", os.path.join(package, "__init__.py"))
        assert spec and spec.loader
        sys.modules["dbgplugin"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["dbgplugin"])
    importlib.import_module("dbgplugin.frontends.dependencies").install_finder(globals().get("DEPENDENCY_FOLDERS", ()))
    return True


def __lldb_init_module(debugger: object, _: object) -> None:
    if _import_jstack_walk():
        __import__("dbgplugin.frontends.lldb.plugin").frontends.lldb.plugin.load(debugger)


if __name__ == "__main__" and _import_jstack_walk():
    __import__("dbgplugin.frontends.gdb.plugin").frontends.gdb.plugin.load()
