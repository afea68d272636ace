"""Turns what the analysis found into new nodes. Nothing here touches the graph."""
