"""Readers for the plans that planning tools write, one for each form."""
