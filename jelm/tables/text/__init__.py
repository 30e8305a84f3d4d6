"""From the bytes of a text file to its cells: encoding, then dialect, then parser."""
