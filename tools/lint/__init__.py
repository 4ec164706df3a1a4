"""What `./dev lint` runs."""
