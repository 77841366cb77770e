"""Inputs that a fitted model expects to meet a goal."""
