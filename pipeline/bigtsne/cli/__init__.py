"""The command line: options and printing. Each command is one call of the library."""
