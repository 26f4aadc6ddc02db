"""A trained model in use: loading, predicting, scoring and ONNX."""
