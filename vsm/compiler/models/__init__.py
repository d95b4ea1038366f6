"""From an ONNX model or a PyTorch module to a numpy function, which the tracer then compiles."""
