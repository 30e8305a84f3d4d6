"""A module for each command. `app` imports one only when it runs."""
