"""The error that users can mend."""


class InputError(ValueError):
    """A bad file, option, setting or tick. The message names the cause and the mend."""
