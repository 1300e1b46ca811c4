import subprocess
import sys

from . import HERE, environment

folder = HERE.parent.parent / "target" / "emulator"
command = [sys.executable, "-m", "pytest", "--require-cuda", "-k", "cuda", *sys.argv[1:]]
sys.exit(subprocess.run(command, env=environment(folder)).returncode)
