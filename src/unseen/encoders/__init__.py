"""Frozen backbones as prediction sees them: running their ONNX graphs, and caching features."""
