"""The steps of `optimize` and `restore`. They call the fusions, replacements and expansions, never the reverse."""
