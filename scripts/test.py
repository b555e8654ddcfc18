"""Set up, then run the tests. Any arguments go to pytest."""

from __future__ import annotations

import subprocess
import sys

from environment import ROOT, prepare

if __name__ == "__main__":
    command = [str(prepare()), "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "8"]
    sys.exit(subprocess.call([*command, *sys.argv[1:]], cwd=ROOT))
