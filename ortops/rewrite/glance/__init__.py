"""Tells from a ModelProto that its resampling nodes are left, without reading all of it into onnx-ir.

Nothing here is a proof. It can only say that a model may stay as it is, which is never wrong.
"""
