"""Histograms of a model's inputs, the test for a broken one, and their part in the errors."""
