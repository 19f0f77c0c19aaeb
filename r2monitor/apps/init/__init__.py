"""`r2monitor init`: a config to start from, guessed from a sample."""
