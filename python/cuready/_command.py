"""Finds the `cuready` program, which the wheel installs apart from this package."""

import os
import sys
import sysconfig
from functools import cache

from ._report import Error

_SITE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# From `site-packages` to the programs: after `pip install --target`, and in an environment. On
# Windows the user's own packages lie one folder less deep than an environment's.
if sys.platform == "win32":
    _NAME, _FOLDERS = "cuready.exe", ["bin", "../Scripts", "../../Scripts"]
else:
    _NAME, _FOLDERS = "cuready", ["bin", "../../../bin"]


@cache
def program() -> str:
    """The program's path. `PATH` is not searched, since it may lead to another release."""
    # An editable install has only its program in the environment.
    for folder in [*_FOLDERS, sysconfig.get_path("scripts")]:
        path = os.path.normpath(os.path.join(_SITE, folder, _NAME))
        if os.path.isfile(path):
            return path
    raise Error(f"the program {_NAME} is missing beside {_SITE}; install cuready again")


def package_variables() -> dict[str, str]:
    """The variables that make the command look for packages where this Python does."""
    folders = [folder for folder in sys.path if folder and os.pathsep not in folder]
    return {"PYTHONPATH": os.pathsep.join(folders), "VIRTUAL_ENV": sys.prefix}
