"""Errors whose message is all that a user needs; the command line prints no traceback for them."""

STOPPED = "Stopped. Finished work is kept, and the same command goes on from there."


class InsulabError(Exception):
    """Something known went wrong around us, such as a full disk. Exit status 1."""


class InputError(InsulabError):
    """The user's input is wrong. Name the file, the cause and the remedy. Exit status 2."""
