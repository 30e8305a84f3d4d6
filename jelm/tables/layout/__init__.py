"""Where the table lies among the cells: its header, its names, and what surrounds it."""
