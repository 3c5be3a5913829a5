"""`python -m dbgplugin` is the `jstack-walk` program."""

import sys

from dbgplugin.frontends.shell import main

if __name__ == "__main__":
    sys.exit(main())
