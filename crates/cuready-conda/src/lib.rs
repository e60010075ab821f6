//! conda's channels and solver.
