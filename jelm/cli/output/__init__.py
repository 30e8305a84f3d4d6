"""What a command shows and writes: messages, reports, plots and files."""
