"""Files that textstack does not read, each with a way to convert it."""

import re
import zipfile

from textstack.base.errors import TextstackError

_SAVE = '.to_csv("table.csv", index=False)'
_AS_TEXTS = "Then put the text files in a folder for each class."
_UNPACK = "Unpack it and give the table."
_PANDOC = f"Convert it with: pandoc FILE -t plain -o FILE.txt. {_AS_TEXTS}"


def _pandas(call: str) -> str:
    return f"Convert it in Python with: pandas.{call}{_SAVE}"


_BY_BYTES = {
    rb"SQLite format 3\0": (
        "a SQLite database",
        'Export a table with: sqlite3 -header -csv FILE "SELECT * FROM name" > table.csv',
    ),
    rb"(?s:.{8})DUCK(?s:.)\0": ("a DuckDB database", "Export a table with: COPY name TO 'table.parquet'"),
    rb"\x80[\x02-\x05]": (
        "a Python pickle",
        f"Loading one can run code. If you trust it, run in Python: pandas.read_pickle(FILE){_SAVE}",
    ),
    rb"\$FL[23]@": ("an SPSS file", _pandas("read_spss(FILE)")),
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": ("a Stata file", _pandas("read_stata(FILE)")),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": ("a SAS file", _pandas("read_sas(FILE)")),
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": ("an R data file", "Load it in R, and save it with write.csv."),
    rb"\x89HDF\r\n": ("an HDF5 file", _pandas("read_hdf(FILE)")),
    rb"\x93NUMPY": ("a NumPy array", _pandas("DataFrame(numpy.load(FILE))")),
    rb"FEA1\0": ("a Feather file of version 1", _pandas("read_feather(FILE)")),
    rb"ORC[\0-\x08\n\x11]": ("an ORC file", _pandas("read_orc(FILE)")),
    rb"Obj\x01": ("an Avro file", 'Convert it with: polars.read_avro(FILE).write_parquet("table.parquet")'),
    rb"%PDF-\d": ("a PDF document", f"Convert it with: pdftotext FILE. {_AS_TEXTS}"),
    rb"\{\\rtf1": ("an RTF document", _PANDOC),
    rb"BZh\d1AY&SY": ("a bzip2 archive", _UNPACK),
    rb"\xfd7zXZ\0": ("an xz archive", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("a Zstandard archive", _UNPACK),
    rb"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    rb"Rar!\x1a": ("a RAR archive", _UNPACK),
    rb"(?s:.{257})ustar(?:\0|  \0)": ("a tar archive", _UNPACK),
    rb"\x78\x9c": (
        "zlib data, as in spaCy's binary .spacy files",
        'For those, write {"text": doc.text, "cats": doc.cats} as a line of JSON for each doc in '
        'DocBin().from_disk(FILE).get_docs(spacy.blank("xx").vocab).',
    ),
}
_BY_TEXT = {
    rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s": (
        "an ARFF file",
        "Convert it with Weka: java weka.core.converters.CSVSaver -i FILE -o table.csv",
    ),
    rb"(?i)\s*+<(?:!doctype html|html[\s>]|table[\s>])": ("an HTML page", _pandas("read_html(FILE)[0]")),
    rb"\s*+(?:<\?xml\s|<(\w+)[^<>]*+>\s*+<\w(?s:.*)</\1>\s*+\Z)": ("an XML file", _pandas("read_xml(FILE)")),
}


def check_bytes(start: bytes, where: str) -> None:
    """Refuse a binary format by its first bytes."""
    _check(_BY_BYTES, start, where)


def check_text(start: bytes, where: str) -> None:
    """Refuse a text format by its first block, in UTF-8."""
    _check(_BY_TEXT, start, where)


def check_zip(archive: zipfile.ZipFile, where: str) -> None:
    """Refuse a document by the names in its archive."""
    if "word/document.xml" in archive.namelist():
        raise _refusal(where, "a Word document", _PANDOC)


def _check(formats: dict[bytes, tuple[str, str]], start: bytes, where: str) -> None:
    for pattern, (name, advice) in formats.items():
        if re.match(pattern, start):
            raise _refusal(where, name, advice)


def _refusal(where: str, name: str, advice: str) -> TextstackError:
    return TextstackError(f"{where} is {name}, which textstack does not read. {advice}")
