//! Changes a Python environment so that the change can be undone.
