"""Sources, atomic writing, removal and object stores: the only code that touches a file system."""
