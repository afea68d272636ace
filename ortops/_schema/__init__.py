"""The operators' signatures, types and shape rules. Everything else in the package reads them here."""
