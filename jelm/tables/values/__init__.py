"""What the cells mean: numbers, dates and gaps, and the kind of each column."""
