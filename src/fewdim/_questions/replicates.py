"""The result of `bootstrap`, for those who show it."""

from fewdim._questions.bootstrap import Bootstrap

__all__ = ["Bootstrap"]
