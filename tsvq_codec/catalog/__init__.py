"""The catalog: one SQLite file that knows each archive's studies, series and files.

All but the memory of audits and losses can be made again from the archives, and no decoding depends
on it. docs/format/catalog.md describes the file.
"""
