"""From the user's columns to the numbers that a fit takes, and back."""
