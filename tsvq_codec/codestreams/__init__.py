"""The standard encoders that rebuild compressed DICOM frames from their samples.

What they write is part of the .tsvq format, and so may never change. `parsing/` finds out how a
frame was coded; it is needed only for archiving, and is free to change.
"""
