"""Keeps the join's rows: new ones in memory, the rest in files that never change, under one index."""
