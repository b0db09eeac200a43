"""Writing results so that nothing is lost: whole or not at all, and never over others' files.

A command replaces or removes a file only if the record in its folder says that the same job wrote
it, and its checksum says that nobody has changed it since.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from knockgraph._runtime.errors import InputError, listing

FilePath = str | os.PathLike[str]

RECORD = ".knockgraph"
"""The file in a folder that gives, for each file that we wrote there, its job and its checksum."""

Record = dict[str, tuple[str, str]]

command: ContextVar[str] = ContextVar("command", default="")
"""The command that is running, which is the job unless a writer names one; none in Python."""

_NEW, _OLD, _LOCK = ".knockgraph-new", ".knockgraph-old", ".knockgraph-lock"
_SIGNED_BYTES = 4096


def check_file(
    path: FilePath,
    *,
    inputs: Iterable[FilePath | None] = (),
    signature: str | None = None,
    overwrite: bool = False,
) -> None:
    """Raise if ``write_atomically`` would refuse, so that a command can stop before its work."""
    file = Path(path).expanduser()
    _refuse_inputs([file], inputs)
    _check_writable(file.parent)
    if not file.exists():
        return
    if not file.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    if overwrite or not file.stat().st_size:
        return
    if signature is not None and command.get():
        # A user's own table may start just as ours do, and an edited figure keeps its signature.
        _refuse_others(file.resolve().parent, [file.resolve().name], command.get())
        return
    with file.open("rb") as stream:
        start = stream.read(_SIGNED_BYTES)
    if signature is None or signature.encode() not in start:
        raise InputError(f"{path} is already there. Choose another name, or delete it first.")


def write_atomically(
    path: FilePath,
    content: str | bytes,
    *,
    inputs: Iterable[FilePath | None] = (),
    signature: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write one file, so that it holds either all of the old content or all of the new.

    Parameters
    ----------
    inputs
        Files that are never replaced.
    signature
        Text near the start of every file of this kind that we write. An existing file is replaced
        only if it has this, is empty, or already holds ``content``. A command goes by the folder's
        record instead.
    overwrite
        Replace any file but an input.
    """
    file, encoded = Path(path).expanduser().resolve(), _encode(content)
    same = file.is_file() and file.stat().st_size == len(encoded) and file.read_bytes() == encoded
    check_file(path, inputs=inputs, signature=signature, overwrite=overwrite or same)
    with _folder_for(file.parent, path):
        _replace(file, encoded)
    if signature is not None and command.get() and not same:
        with _locked(file.parent):
            record = _read_record(file.parent / RECORD)
            if record or not os.path.lexists(file.parent / RECORD):
                record[file.name] = command.get(), hashlib.sha256(encoded).hexdigest()
                _replace(file.parent / RECORD, _record_bytes(record))


def check_folder(
    folder: FilePath,
    inputs: Iterable[FilePath | None] = (),
    names: Iterable[str] = (),
    job: str | None = None,
) -> None:
    """Raise if ``write_folder`` would refuse to write files of these ``names``."""
    root, job = Path(folder).expanduser(), job or command.get()
    _check_writable(root)
    earlier = [name for record in _records(root) for name in _written_by(job, record)]
    touched = sorted({*earlier, *names})
    _refuse_inputs([root / name for name in touched], inputs)
    unreadable = [RECORD] * (not _read_record(root / RECORD))
    _refuse_others(root, touched + unreadable, job)


def write_folder(
    folder: FilePath,
    contents: Mapping[str, str | bytes],
    inputs: Iterable[FilePath | None] = (),
    job: str | None = None,
) -> None:
    """Replace this job's results in a folder, all together. All other files there are left alone.

    Everything is first written in full, out of sight. Only then do the old results step aside and
    the new ones step in, by renaming, so the folder never shows files of two runs. ``job`` is for
    a command that does several jobs.
    """
    root, job = Path(folder).expanduser(), job or command.get()
    encoded = {name: _encode(content) for name, content in contents.items()}
    _check_writable(root)
    with _folder_for(root, folder), _locked(root):
        check_folder(folder, inputs, contents, job)
        record = _read_record(root / RECORD)
        earlier = _written_by(job, record)
        record = {name: entry for name, entry in record.items() if name not in earlier}
        record |= {name: (job, hashlib.sha256(data).hexdigest()) for name, data in encoded.items()}
        encoded[RECORD] = _record_bytes(record)
        (root / _NEW).mkdir()
        for name, content in encoded.items():
            _write_through(root / _NEW / name, content, like=root / name)
        _swap(root, earlier, list(encoded))


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    """Have a folder to ourselves, with no unfinished swap in it before or after."""
    from filelock import FileLock

    with FileLock(root / _LOCK):
        try:
            _settle(root)
            yield
        finally:
            _settle(root)
            with suppress(OSError):  # Windows keeps an open file
                (root / _LOCK).unlink()


def _swap(root: Path, earlier: list[str], names: list[str]) -> None:
    """Move the old files out and the new ones in. The record is last, so it shows the progress."""
    (root / _OLD).mkdir()
    for name in [*earlier, RECORD]:
        if (root / name).exists():
            (root / name).replace(root / _OLD / name)
    for name in names:
        (root / _NEW / name).replace(root / name)


def _settle(root: Path) -> None:
    """Undo a swap that did not finish, and clear away what is then spare."""
    new, old = root / _NEW, root / _OLD
    if old.is_dir() and (new / RECORD).exists():
        before = _read_record(old / RECORD) or _read_record(root / RECORD)
        for name, entry in _read_record(new / RECORD).items():
            swapped = (old / name).exists() or entry != before.get(name)
            if swapped and not (new / name).exists() and _checksum(root / name) == entry[1]:
                (root / name).replace(new / name)
        for file in sorted(old.iterdir(), key=lambda file: file.name != RECORD):
            if not os.path.lexists(root / file.name):
                file.replace(root / file.name)
    for spare in (old, new):
        shutil.rmtree(spare, ignore_errors=True)


def _refuse_others(root: Path, names: Iterable[str], job: str) -> None:
    """Raise for those of these files that are there, and are not this job's own as it left them."""
    records, whose = _records(root), defaultdict(list)
    for name in names:
        if os.path.lexists(root / name):
            checksum = _checksum(root / name)
            jobs = [r[name][0] for r in records if name in r and r[name][1] == checksum]
            if job not in jobs:
                whose[jobs[0] if jobs else None].append(name)
    for other, own in whose.items():
        origin = f"`knockgraph {other}` wrote" if other else "another job wrote"
        if other is None:
            origin = "knockgraph did not write or which changed since"
        raise InputError(
            f"{root} holds {listing(own)}, which {origin}. Write somewhere else, or move that away."
        )


def _written_by(job: str, record: Record) -> list[str]:
    return [name for name, (own, _) in record.items() if own == job]


def _records(root: Path) -> list[Record]:
    """A folder's record, and those of a run that was killed there."""
    return [_read_record(folder / RECORD) for folder in (root, root / _NEW, root / _OLD)]


def _read_record(record: Path) -> Record:
    """Empty if it is absent or damaged. Entries for files outside its folder are ignored."""
    try:
        listed = json.loads(record.read_bytes()).items()
    except (OSError, ValueError, AttributeError, RecursionError):
        return {}
    entries = {name: str(entry).rpartition(" ") for name, entry in listed}
    return {name: entry[::2] for name, entry in entries.items() if name and Path(name).name == name}


def _record_bytes(record: Record) -> bytes:
    return json.dumps({name: " ".join(entry) for name, entry in record.items()}, indent=1).encode()


def _checksum(file: Path) -> str | None:
    if file.is_symlink() or not file.is_file():
        return None
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _encode(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_name(f"{RECORD}-{uuid.uuid4().hex[:12]}")
    try:
        _write_through(draft, content, like=file)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _write_through(file: Path, content: bytes, like: Path) -> None:
    """Write to the disk itself, with the permissions of the file that this will replace."""
    with file.open("xb") as stream:
        if like.is_file():
            shutil.copymode(like, file)
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _refuse_inputs(files: list[Path], inputs: Iterable[FilePath | None]) -> None:
    for source in (Path(source).expanduser() for source in inputs if source is not None):
        if source.exists() and any(file.exists() and file.samefile(source) for file in files):
            raise InputError(
                f"{source} is an input, and the output would replace it. Write somewhere else."
            )


def _check_writable(folder: Path) -> None:
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so results cannot go into it. Name a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"You have no permission to write in {nearest}. Choose another folder.")


@contextmanager
def _folder_for(folder: Path, destination: FilePath) -> Iterator[None]:
    """Make a folder. On failure, remove what was made and say that nothing else changed."""
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException as error:
        for place in made:
            with suppress(OSError):
                (place / _LOCK).unlink(missing_ok=True)
                place.rmdir()
        if isinstance(error, OSError) and error.strerror:
            reason = f"{error.strerror}: {destination} was not written, and is as it was"
            raise OSError(error.errno, reason) from error
        raise
