"""The robust fit: Huber's loss, with a point past which a value is left out."""
