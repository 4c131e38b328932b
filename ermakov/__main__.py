"""The entry point of ``python -m ermakov``."""

from ermakov.cli.main import main

main()
