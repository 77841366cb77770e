"""Networks, subspaces and costs. Imports only numpy and scipy."""
