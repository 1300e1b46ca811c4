"""Runs Python, with the arguments given, on the emulator."""

import subprocess
import sys

from . import HERE, environment

folder = HERE.parent.parent / "target" / "emulator"
sys.exit(subprocess.run([sys.executable, *sys.argv[1:]], env=environment(folder)).returncode)
