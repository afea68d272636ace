"""Reading, editing and writing onnx-ir graphs."""
