"""The base of every class that is stored as JSON in a checkpoint."""

from mashumaro import DataClassDictMixin
from mashumaro.config import BaseConfig


class Serializable(DataClassDictMixin):
    """A field's name is its key in the stored JSON, so to rename one takes a new format and a migration."""

    class Config(BaseConfig):
        omit_none = True
