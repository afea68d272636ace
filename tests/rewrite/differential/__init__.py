"""Draws whole models, and compares what the rewriter makes of them with stock ONNX Runtime. See __main__.py."""
