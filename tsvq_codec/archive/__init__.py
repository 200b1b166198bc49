"""Packs files and arrays into a .tsvq file, and unpacks, checks and updates one.

Data flows one way: source, image, group, record, file. Decoding mirrors it. Everything here works
on file objects; `batch` decides where they lie.
"""
