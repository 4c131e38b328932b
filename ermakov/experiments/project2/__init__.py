"""The network and POD studies of Project 2."""
