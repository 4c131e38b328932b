"""The ermakov command, and the conventions that every command line shares."""
