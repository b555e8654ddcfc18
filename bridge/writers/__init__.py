"""Writers turn a program into an artifact for another tool."""
