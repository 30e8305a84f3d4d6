"""The Delta Test, and the exact nearest neighbours that make it fast."""
