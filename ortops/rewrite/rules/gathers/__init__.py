"""Samplers that are written with gathers."""
