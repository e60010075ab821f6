"""Takes the place of the runtime's module in the wheel for Windows."""

raise ImportError("cuready's runtime needs Linux; on Windows the package only diagnoses")
