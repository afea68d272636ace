"""Samplers, fused with the nodes around them."""
