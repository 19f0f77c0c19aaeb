"""Sends records to a daemon from a Python program. It needs the standard library alone."""
