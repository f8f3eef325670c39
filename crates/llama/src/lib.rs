//! The embedded backend: llama.cpp under our own decode loop.
