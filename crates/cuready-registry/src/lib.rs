//! Container images, read straight from a registry.
