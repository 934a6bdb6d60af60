"""The command line. Each command has one file, which parses options and prints results."""
