//! Has uv resolve requirements to wheels.
