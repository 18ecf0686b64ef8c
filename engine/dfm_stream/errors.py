"""The one exception that means "the input or the set-up is wrong", as opposed to a bug."""


class DfmError(ValueError):
    """A problem that the user can fix. Commands print its message without a traceback."""
