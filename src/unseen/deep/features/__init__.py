"""Turning PyTorch backbones into frozen encoders: ONNX graphs where possible."""
