"""Conversions of uint8 frames."""
