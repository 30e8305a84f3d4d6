"""The readouts of a growing network: least squares, with a ridge or without, and any loss."""
