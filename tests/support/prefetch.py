"""Installs the JDKs, kernels and tools that the tests ask for, side by side, so that no test waits for a download."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support import foreign_jdks, new_jdks, rust, tools, visualvm, windows, windows_host
from tests.support.darwin import jdks as mac_jdks

IS_WIDE = "--all" in sys.argv
PORTABLE = [partial(tools.jdk, 21), tools.actionlint]
LINUX = [
    *(partial(tools.jdk, version) for version in tools.LTS_JDKS),
    rust.rustc,
    tools.current_gdb,
    tools.gdb_with_python39,
]
FOREIGN = [*foreign_jdks.downloads(IS_WIDE), *new_jdks.downloads(IS_WIDE)] if sys.platform == "linux" else []
FOREIGN += [visualvm.library] if FOREIGN else []
FOREIGN += [partial(mac_jdks.mac_jdk, cpu) for cpu in mac_jdks.CPUS]
FOREIGN += [*windows.downloads(IS_WIDE), *windows_host.downloads()]

if __name__ == "__main__":
    # Those for other CPUs come through apt, so scripts/test asks for them only once apt is set up.
    portable, linux = ([], FOREIGN) if "foreign" in sys.argv else (PORTABLE, LINUX)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda install: install(), portable + (linux if sys.platform == "linux" else [])))
