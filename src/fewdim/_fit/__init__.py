"""Scaling, folds, the search over hyperparameters, the ensemble and the choice of rank."""
