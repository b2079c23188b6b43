"""The errors that users can mend. Commands and nodes show them as one line, without a traceback."""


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
