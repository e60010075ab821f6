"""Prints each signal that it receives, until SIGURG tells it to end."""

import os
import signal

# Every delivery writes a byte here, even when Python runs its handler only once for several.
deliveries, wakeup = os.pipe()
os.set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, lambda *_: None)
print("ready", flush=True)
while (number := os.read(deliveries, 1)[0]) != signal.SIGURG:
    print("got", number, flush=True)
