//! What the releases of widely used packages hold.
