"""Reading tables as people save them. Knows nothing of the estimators.

Every source yields data frames of *cells*: a float where the file has a number, NaN where it has
nothing, and a tidied string otherwise. The index holds each row's line in the file.
"""
