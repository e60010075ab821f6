//! Reads requirement files, projects and lock files.
