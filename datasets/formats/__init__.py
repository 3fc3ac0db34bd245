"""A module for each label format.

Each has `label_files(listing)`, the files that it recognises, and `read(listing, files)`, which
yields a draft for each labelled photo and records what is wrong in `listing.problems`.
"""
