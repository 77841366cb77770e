"""Points that stand for a distribution: designs, particles and tails. Arrays in, arrays out."""
