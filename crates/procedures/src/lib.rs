//! Reads annotated SQL files
