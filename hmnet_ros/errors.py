"""The errors that users can mend. Commands and nodes show them as one line, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class HmnetError(Exception):
    """Base of every error that names its cause and its remedy."""


class MessageError(HmnetError):
    """One message cannot be decoded. The stream can go on without it."""


class RecordingError(HmnetError):
    """A recording is missing, damaged or ambiguous."""


class ModelError(HmnetError):
    """A model is unknown, missing or damaged."""


class CalibrationError(HmnetError):
    """A camera's calibration is missing, or cannot serve."""


class TrainingError(HmnetError):
    """A training run cannot go on."""


class SettingError(HmnetError, ValueError):
    """A parameter, option or argument has a value that is not allowed."""


@contextmanager
def reraise(
    kind: type[HmnetError], message: str, *caught: type[Exception], cause: bool = True
) -> Iterator[None]:
    """Turn a library's errors into one of ours, as in ``message: the library's own words``.

    Our own errors pass unchanged. Without ``cause``, the message stands alone.
    """
    try:
        yield
    except HmnetError:
        raise
    except caught as error:
        words = " ".join(str(error).split()) or type(error).__name__
        raise kind(f"{message}: {words}" if cause else message) from error
