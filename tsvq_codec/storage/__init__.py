"""Sources, atomic writing and removal: the only code that touches a file system."""
