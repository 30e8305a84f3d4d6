"""All that knows about the machine: threads, compiling, caches, memory and padding."""
