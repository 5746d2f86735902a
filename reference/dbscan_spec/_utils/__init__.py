"""Shared utilities: atomic writes, text formatting, signal handling and specification data."""
