"""Find the data files that a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from seqpress.errors import SeqpressError, listing

Source = str | os.PathLike[str]

STANDARD_INPUT = "-"
FORMATS: dict[str, str | None] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".psv"), "text"),
    ".xlsx": "excel",
    ".ts": "ts",
    ".arff": "arff",
    ".zip": None,  # its members tell
}
COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.IGNORECASE)
DELTA_LOG = "_delta_log"
# What lies beside data in a folder, and holds no rows.
COMPANION = re.compile(
    r"(readme|licen[cs]e|notice|notes|changelog|about|manifest|metadata|schema)(\.(txt|json))?"
    r"|thumbs\.db|desktop\.ini|~\$.*|.*_\$folder\$"
    r"|.*\.(md|rst|pdf|html|docx|png|jpe?g|svg|py|pyc|r|sh|sql|ipynb|toml|ya?ml|crc|md5|sha256"
    r"|seqpress|checkpoint)",
    re.IGNORECASE,
)
TABLE_LOGS = {
    DELTA_LOG: ("Delta Lake", "Name that folder itself, and nothing beside it."),
    ".hoodie": ("Hudi", "Read it with its own library, and pass the frame or save it as Parquet."),
}


def suffix(path: Source) -> str:
    return os.path.splitext(COMPRESSED.sub("", os.fspath(path).lower()))[1]  # noqa: PTH122


def _is_hidden(name: str) -> bool:
    """Spark and Hive mark what is not data with a leading underscore or dot."""
    return name.startswith(("_", ".")) and "=" not in name


def _is_table(file: Path) -> bool:
    """Hive's and Spark's data files may be numbered, without a suffix."""
    return suffix(file) in FORMATS or bool(
        not suffix(file) and re.match(r"(part-(\w-)?)?\d", file.name)
    )


def is_data_file(member: PurePath) -> bool:
    """Of an archive."""
    return not (any(map(_is_hidden, member.parts)) or COMPANION.fullmatch(member.name))


def is_delta_table(source: Source) -> bool:
    return Path(source, DELTA_LOG).expanduser().is_dir()


def _in_folder(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        # A link back to a folder on the way here would repeat its rows.
        above = {x.resolve() for x in (Path(parent), *Path(parent).parents)}
        folders[:] = [
            name
            for name in folders
            if not _is_hidden(name) and Path(parent, name).resolve() not in above
        ]
        for name in names:
            if not _is_hidden(name) and not COMPANION.fullmatch(name):
                files.append(Path(parent, name))
    _refuse_versioned_tables(files)
    if others := sorted(file for file in files if not _is_table(file)):
        unknown = listing((file.relative_to(folder) for file in others), 3)
        wanted = next(filter(_is_table, files), others[0])
        raise SeqpressError(
            f"The folder {folder} holds {unknown}, which may or may not be data. "
            f'Name the files to read with a glob, such as "{folder}/**/*{wanted.suffix}".'
        )
    return files


def _matching(pattern: Path) -> list[Path]:
    """A wildcard passes over what is hidden, and a folder that it matches stands for its files."""
    written_out = {part for part in pattern.parts if not glob.has_magic(part)}
    asks_for_hidden = any(glob.has_magic(part) and _is_hidden(part) for part in pattern.parts)
    files = []
    for match in map(Path, glob.glob(str(pattern), recursive=True)):  # noqa: PTH207
        if not asks_for_hidden and any(map(_is_hidden, set(match.parts) - written_out)):
            continue
        if not match.is_dir():
            files.append(match)
        elif "**" not in pattern.parts or suffix(match):
            files += _in_folder(match)
    return files


def _refuse_versioned_tables(files: Iterable[Path]) -> None:
    """Such a table keeps its deleted and replaced rows in files that only its log tells apart."""
    folders = {file.absolute().parent for file in files}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        for log, (kind, advice) in TABLE_LOGS.items():
            if (folder / log).is_dir():
                raise SeqpressError(
                    f"{folder} is a {kind} table, whose files also hold deleted rows. {advice}"
                )


def find_files(source: Source) -> list[Path]:
    path = Path(source).expanduser()
    if str(source) == STANDARD_INPUT or path.is_file():
        return [path]
    if files := sorted(set(_in_folder(path) if path.is_dir() else _matching(path))):
        return files
    raise SeqpressError(
        f"The folder {source} holds no table." if path.is_dir() else f"There is no file {source}."
    )


def _is_job_file(source: Source) -> bool:
    """What a shell's own wildcard picks up in the output of a Spark job."""
    path = Path(source)
    markers = ("_SUCCESS", "_committed_", "_started_", "_metadata", "_common_metadata")
    return "_temporary" in path.parts or path.name.startswith(markers)


def find_all(sources: list[Source]) -> dict[Path, Path]:
    """Each file once, with the source that names it."""
    sources = [source for source in sources if not _is_job_file(source)] or sources
    found = {file: Path(source).expanduser() for source in sources for file in find_files(source)}
    if len(found) > 1 or found.keys() != set(found.values()):
        _refuse_versioned_tables(found)
    return found
