"""Ridge functions whose link is linear in its coefficients, and a global search for their subspace.

A network that starts in the wrong subspace stays there, and on few rows most subspaces are wrong. A
link with a handful of coefficients descends in a fraction of a millisecond, so thousands of starts
can be tried. The evidence then chooses among them, and among the families of links.
"""
