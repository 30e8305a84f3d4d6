"""The one error that the studies' commands report without a traceback."""


class StudyError(Exception):
    """Something the user can put right. The message says what."""
