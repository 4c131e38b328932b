"""Array types, validation, errors, array backends and thread limits."""
