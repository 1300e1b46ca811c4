"""Generates the manual's reference from the signatures and docstrings of the installed ndrs."""
