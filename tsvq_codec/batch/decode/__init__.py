"""`decode`: from archives to files, folders, tar streams and pictures."""
