"""The errors that are shown as one message, without a traceback."""

FP16_OVERFLOW = "fp16 overflow"  # the stored error of such a trial starts with this


class InputError(Exception):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""
