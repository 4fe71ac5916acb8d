"""The `tenon` command, which hands over to the program that the package carries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "tenon"
    if not program.exists():
        sys.exit(f"tenon: this build has no command-line tool at {program}")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
