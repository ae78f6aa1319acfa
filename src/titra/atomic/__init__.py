"""Writing files so that nothing is lost: a failure leaves earlier outputs whole, and only those are ever replaced."""

import filecmp
import secrets
import signal
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from titra.atomic.kinds import (
    BUILT,
    BUILT_HEADER,
    EVALUATION_RESULTS,
    STUDY_RESULTS,
    TABLES,
    header_of,
    kind_of,
    sidecar_of,
)
from titra.errors import SettingError, TitraError

_RESULTS, _STORED = "results.json", ("policy.titra", "model.titra")
_REMEDY = "Choose another --out, or move it away first."
_ENDING_SIGNALS = [it for it in signal.Signals if it.name in ("SIGTERM", "SIGHUP")]


def require_free(outputs: Iterable[Path], *inputs: Path | None) -> None:
    """Refuse, before any work, outputs that cannot be files, or would replace anything but titra's own output."""
    paths = [output.expanduser() for output in outputs]
    sources = [given.expanduser() for given in inputs if given]
    for path in paths:
        try:
            _require_file(path)
            if path.exists() and any(given.exists() and path.samefile(given) for given in sources):
                raise SettingError(f"{path} is an input of this command. Choose another --out.")
            if _holds_something(path) and not kind_of(path, path.suffix.lower()):
                raise SettingError(f"{path} exists, and is not an output of titra. {_REMEDY}")
            _require_whole_study(path, paths)
        except OSError as error:
            raise _unwritable(path, error) from error


@contextmanager
def cleaning_up() -> Iterator[None]:
    """SIGTERM and SIGHUP first unwind the block, so that its temporary files go, and then end the process as usual.

    A signal that the program ignores or handles is left to it. Python gives signals to the main thread alone.
    """
    received: list[int] = []

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        # A second signal must not cut the cleaning short.
        if len(received) == 1:
            raise SystemExit(128 + number)

    in_main = threading.current_thread() is threading.main_thread()
    taken = [it for it in _ENDING_SIGNALS if in_main and signal.getsignal(it) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def drafting() -> Iterator[Callable[[Path], Path]]:
    """Yields a function from a destination to a draft beside it. The drafts move into place if the block succeeds.

    None moves if one would replace a file that is not titra's own output of the same kind. Until it moves, only its
    owner can read a draft.
    """
    drafts: dict[Path, Path] = {}
    new_modes: dict[Path, int] = {}
    current = Path()

    def draft_of(path: Path) -> Path:
        nonlocal current
        current = path = path.expanduser()
        if path not in drafts:
            _require_file(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = draft = path.with_name(f".titra-{secrets.token_hex(8)}.part")
            draft.touch(exist_ok=False)
            new_modes[path] = draft.stat().st_mode
            _set_mode(draft, 0o600)
        return drafts[path]

    with cleaning_up():
        try:
            yield draft_of
            for current, draft in drafts.items():
                if not (current.exists() and filecmp.cmp(current, draft, shallow=False)):
                    _require_same_kind(current, draft)
                    _require_whole_study(current, drafts)
            for current, draft in drafts.items():
                # Whoever kept the earlier output private wants the same for this one.
                _set_mode(draft, current.stat().st_mode if current.exists() else new_modes[current])
                draft.replace(current)
        except OSError as error:
            raise _unwritable(current, error) from error
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its destination first, and only then move them all into place."""
    with drafting() as draft_of:
        for path, content in contents.items():
            draft_of(path).write_bytes(content)


def _set_mode(path: Path, mode: int) -> None:
    """Memory sticks and some network shares have no modes, and refuse them."""
    with suppress(PermissionError):
        path.chmod(stat.S_IMODE(mode))


def _unwritable(path: Path, error: OSError) -> TitraError:
    return TitraError(f"Cannot write {path}: {error.strerror or error}. Choose another place.")


def _holds_something(path: Path) -> bool:
    """An empty file, such as a temporary one that was made for this output, has nothing to lose."""
    return path.is_file() and path.stat().st_size > 0


def _require_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "a device or a pipe"
        raise SettingError(f"{path} is {what}, where a file should go. Choose another --out.")
    if blocking := [parent for parent in path.parents if parent.is_file()]:
        raise SettingError(f"{blocking[0]} is a file, where a folder should go. Choose another --out.")


def _require_same_kind(path: Path, draft: Path) -> None:
    """Signal files and other kinds with no mark of titra's are left to their writers, which keep a record of them."""
    if not _holds_something(path):
        return
    ending = path.suffix.lower()
    old, new = kind_of(path, ending), kind_of(draft, ending)
    if BUILT in (old, new) or sidecar_of(path).exists():
        # A draft has no record beside it yet, and tables of ICU decisions once had none.
        same = bool(old) and all(header_of(it, ending).startswith(BUILT_HEADER) for it in (path, draft))
    elif new:
        same = old == new or {old, new} == {STUDY_RESULTS, EVALUATION_RESULTS}
    else:
        same = not old and (ending not in TABLES or header_of(path, ending) == header_of(draft, ending))
    if not same:
        what = f"is {old}, not {new or 'this kind of output'}" if old else "is not an output of titra"
        raise SettingError(f"{path} exists, and {what}. {_REMEDY}")


def _require_whole_study(path: Path, outputs: Collection[Path]) -> None:
    """A study's report describes the policy beside it, so only another study replaces either."""
    if path.name not in (_RESULTS, *_STORED):
        return
    results, stored = path.with_name(_RESULTS), [path.with_name(name) for name in _STORED]
    if not results.is_file() or kind_of(results, ".json") != STUDY_RESULTS:
        return
    kept = [it for it in stored if it.exists()] or [it for it in stored if it in outputs]
    touched = results in outputs or path in kept
    if touched and not (results in outputs and any(it in outputs for it in kept)):
        raise SettingError(
            f"{path.parent} holds a study, whose report, results and {kept[0].name if kept else 'policy'} belong "
            "together. This would replace only part of it. Choose another --out."
        )
