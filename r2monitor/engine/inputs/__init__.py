"""Watches predictions as they are made, and their inputs."""
