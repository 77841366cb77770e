"""The runs that most improve the model of an output, everywhere or near a limit on it."""

from fewdim._design.learning.proposal import propose

__all__ = ["propose"]
