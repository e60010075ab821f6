//! Changes real environments with real installers, and compares all their files before and after.

mod child;
mod environments;
mod installers;
mod kills;
mod locked_projects;
mod restoring;
mod support;
