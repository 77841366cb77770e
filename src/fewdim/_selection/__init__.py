"""Scaling, folds, the search over settings, averaging and the choice of rank."""
