"""The `wootz` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python would only note the signal, and the command would never hear of it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["wootz", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
