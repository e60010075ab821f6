"""usage: send.py STEPS COMMAND...

Starts the command as a job of its own, waits for its first line, and takes the steps:

    pid:TERM    signal the process that was started
    group:TERM  signal its process group
    each:TERM   signal the processes of its group one by one, as Slurm and systemd do
    line        wait for a line of output
    stopped     wait until it stops
    pause       leave time for a signal that should not come
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

# It stays in our session, since the kernel does not stop a group that has no parent in its own.
job = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, text=True, preexec_fn=os.setpgrp)


def members():
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == job.pid:
                yield pid


print(job.stdout.readline(), end="")
for step in sys.argv[1].split():
    target, _, name = step.partition(":")
    if step == "line":
        print(job.stdout.readline(), end="")
    elif step == "stopped":
        print("stopped by", os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]))
    elif step == "pause":
        time.sleep(0.3)
    else:
        for pid in {"pid": [job.pid], "group": [-job.pid], "each": list(members())}[target]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, getattr(signal, "SIG" + name))
print(job.stdout.read(), "ended with ", job.wait(), sep="")
