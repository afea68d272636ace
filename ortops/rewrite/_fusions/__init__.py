"""Samplers, together with the nodes around them, as fused operators. docs/fusions.md says how."""
