"""Measurements, what was done to each row, and their readers."""
