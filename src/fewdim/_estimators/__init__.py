"""Thin scikit-learn estimators over the selection layer."""
