"""The `cuready` command. Its code is in the extension module, so Python has to start it."""

import os
import sys

# Run without `site` and without the user's variables, so that a probe starts in milliseconds and
# no start-up hook brings CUDA into it. `run` starts further probes in the same way.
_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from cuready._command import main; sys.exit(main())"
)
_SITE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def command_line() -> list[str]:
    """The words that start the command in a fresh process."""
    return [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, _SITE]


def package_variables() -> dict[str, str]:
    """The variables that make the command look for packages where this Python does."""
    folders = [folder for folder in sys.path if folder and os.pathsep not in folder]
    return {"PYTHONPATH": os.pathsep.join(folders), "VIRTUAL_ENV": sys.prefix}


def main() -> int:
    """Runs the command on this process's arguments."""
    # The public module imports `enum`, which takes longer than all else here.
    import _signal as signal  # type: ignore[import-not-found]

    from . import _native

    # Python would hold Ctrl-C back until the command had finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores these, and a program under `cuready run` would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    program, *arguments = command_line()
    return _native.run(["cuready", *sys.argv[1:]], program, arguments, [_SITE])
