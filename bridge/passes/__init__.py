"""Passes take IR and return new IR, leaving what they were given as it was."""
