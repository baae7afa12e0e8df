"""What users and graphs said, indexed by its words, and the notes that are kept about users.

Runs write nothing here. A search first copies the passages of changed threads into *spans*, and
packs the spans' terms into *segments*. Both can always be made again from the threads.
"""
