"""The policy of a study that seeks the least mean cost at which enough parts meet the limits.

A part is a design with one draw of the scatter. Each output has the search's Gaussian process, on
the values that were simulated. A `Survey` of many parts of one design finds those that come nearest
to each limit, and the search follows these few parts as the design changes.
"""
