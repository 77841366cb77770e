"""What a fit leaves behind: the model, its likelihood and its uncertainty."""
