"""Compile a program for a device and run it, on one sample or on many."""
