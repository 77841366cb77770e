"""Finding unknown inputs from measurements of the outputs."""
