"""The names of the options that `read_files` takes."""

from collections.abc import Iterable

from dbt.adapters.lakeflow.errors import ConfigError, NotBuilt, nearest

_DATE_REBASING = ("datetimeRebaseMode",)
# Spark's reader of each format gets these as they are.
READER_OPTIONS = {
    "csv": (
        *("quote", "escape", "charToEscapeQuoteEscaping", "unescapedQuoteHandling", "comment", "lineSep"),
        *("nullValue", "emptyValue", "ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace"),
        *("maxColumns", "maxCharsPerColumn"),
    ),
    "json": (
        *("allowComments", "allowSingleQuotes", "allowUnquotedFieldNames", "allowNumericLeadingZeros"),
        *("allowBackslashEscapingAnyCharacter", "allowUnquotedControlChars", "allowNonNumericNumbers"),
    ),
    "parquet": (*_DATE_REBASING, "int96RebaseMode"),
    "orc": (),
    "avro": (*_DATE_REBASING, "avroSchema", "enableStableIdentifiersForUnionType", "recursiveFieldMaxDepth"),
    "xml": (
        *("rowTag", "attributePrefix", "valueTag", "excludeAttribute", "ignoreNamespace", "nullValue"),
        *("ignoreSurroundingSpaces", "rowValidationXSDPath"),
    ),
    "text": ("wholetext", "lineSep"),
    "binaryFile": (),
}
FORMATS = tuple(READER_OPTIONS)
_OWN = (
    *("format", "fileNamePattern", "modifiedAfter", "modifiedBefore", "recursiveFileLookup", "ignoreCorruptFiles"),
    *("schema", "schemaHints", "inferColumnTypes", "schemaEvolutionMode", "partitionColumns", "rescuedDataColumn"),
    *("mode", "header", "sep", "skipRows", "enforceSchema", "encoding", "multiLine", "singleVariantColumn"),
    *("primitivesAsString", "dateFormat", "timestampFormat", "timestampNTZFormat", "locale"),
    *("nanValue", "positiveInf", "negativeInf"),
    *("includeExistingFiles", "allowOverwrites", "maxFilesPerTrigger", "maxBytesPerTrigger"),
)
# What these ask for happens anyway, or concerns only how another reader goes about its work.
_WITHOUT_EFFECT = (
    *("mergeSchema", "samplingRatio", "schemaLocation", "readerCaseSensitive", "ignoreMissingFiles"),
    *("useStrictGlobber", "preferDate"),
    *("useIncrementalListing", "backfillInterval", "fetchParallelism", "listOnStart", "maxFileAge", "validateOptions"),
)
_ALIASES = {
    "delimiter": "sep",
    "charset": "encoding",
    "inferSchema": "inferColumnTypes",
    "pathGlobFilter": "fileNamePattern",
    "fileFormat": "format",
}
_NOT_BUILT = {
    "timeZone": "Read the column as timestamp_ntz, and convert it with to_utc_timestamp().",
    "columnNameOfCorruptRecord": "Broken records go to `rescuedDataColumn`.",
    "badRecordsPath": "Broken records go to `rescuedDataColumn`.",
    "prefersDecimal": "Give the column a decimal type in `schemaHints`.",
    "dropFieldIfAllNull": "Leave the column out of the select.",
    "cleanSource": "The adapter never moves or deletes your files.",
    "useNotifications": "New files are found by listing.",
    "useManagedFileEvents": "New files are found by listing.",
}
_KNOWN = (*_OWN, *_WITHOUT_EFFECT, *_ALIASES, *_NOT_BUILT, *(n for names in READER_OPTIONS.values() for n in names))


def named_options(written: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the options under their proper names, whatever the letter case.

    Of two for one option, the later counts.
    """
    proper = {name.lower(): _ALIASES.get(name, name) for name in _KNOWN}
    options = {}
    for given, value in written:
        name = proper.get(given.lower().removeprefix("cloudfiles."))
        if name is None:
            meant = nearest(given, _KNOWN, cutoff=0.5)
            raise ConfigError(
                f"read_files has no option `{given}`.", f"Did you mean '{meant}'?" if meant else "Remove it."
            )
        if name in _NOT_BUILT and value.lower() not in ("false", "off"):
            raise NotBuilt(f"The read_files option `{name}`", _NOT_BUILT[name])
        options[name] = value
    return options
