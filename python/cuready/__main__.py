"""`python -m cuready`, which looks for packages where this Python does."""

import os
import signal
import subprocess
import sys

from ._command import package_variables, program

os.environ.update(package_variables())
if sys.platform == "win32":
    # Windows cannot replace a process. Ctrl-C reaches the command too, which decides when to end.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call([program(), *sys.argv[1:]]))
else:
    # Python ignores these, and a program under `cuready run` would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(program(), [program(), *sys.argv[1:]])
