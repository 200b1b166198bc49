"""The only code that touches a file system or an object store. Start with `store.py`."""
