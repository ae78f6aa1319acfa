"""A study's options, saved as TOML in its folder and read back by --config."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer import Context, Option
from typer.models import OptionInfo

from titra.atomic import require_free, write_files
from titra.errors import SettingError

FILE = "settings.toml"
_HEADER = "# Settings of a titra study. To repeat it, give its command the same input and --config with this file.\n"
# These name a machine, a place on it or a patient, and the folder is for sharing.
_NEVER_SAVED = {"out", "jobs", "scheduler", "timeline"}
# Options of earlier releases, which their settings still name.
_RETIRED = {"ease"}
# For each type of option, the types that TOML may give it.
_TYPES: dict[type, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    list: ((list,), 'a list of texts, such as ["a", "b"]'),
}
_TEXT = (str,), "text in quotes"


def repeatable(command: Callable[..., None]) -> Callable[..., None]:
    """Give a `command` that writes the folder `out` the option --config, and save its options there."""
    signature = inspect.signature(command)
    kinds = {name: _kind(it.annotation) for name, it in signature.parameters.items() if _is_option(it)}

    def load(context: Context, path: Path | None) -> Path | None:
        # As defaults, so that the command line wins.
        if path is not None and not context.resilient_parsing:
            context.default_map = _read(path, kinds)
        return path

    @wraps(command)
    def run(config: Path | None, **options: Any) -> None:
        target = options["out"].expanduser() / FILE
        # A study may run again in its own folder, but settings written by hand are an input like any other.
        ours = target.is_file() and _HEADER.strip().encode() in target.read_bytes()
        require_free([target], None if ours else config)
        content = _toml({name: options[name] for name in kinds if name not in _NEVER_SAVED})
        command(**options)
        write_files({target: content})

    option = Option(metavar="FILE", is_eager=True, callback=load, help=f"Take options from a study's {FILE}.")
    annotation = Annotated[Path | None, option]
    added = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"config": annotation}
    return run


def _is_option(parameter: inspect.Parameter) -> bool:
    return get_origin(parameter.annotation) is not Annotated or isinstance(
        get_args(parameter.annotation)[1], OptionInfo
    )


def _kind(annotation: Any) -> type:
    """`list` of `Annotated[list[str] | None, ...]`."""
    while get_args(annotation) and get_origin(annotation) is not list:
        annotation = get_args(annotation)[0]
    return get_origin(annotation) or annotation


def _toml(options: dict[str, Any]) -> bytes:
    import tomli_w

    # A file keeps its name alone. Left out, the study would run again without it and say nothing.
    given = {name.replace("_", "-"): it.name if isinstance(it, Path) else it for name, it in options.items()}
    return (_HEADER + tomli_w.dumps({key: it for key, it in given.items() if it is not None})).encode()


def _read(path: Path, kinds: dict[str, type]) -> dict[str, Any]:
    import tomllib

    try:
        settings = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(f"{path} cannot be read as TOML in UTF-8 ({error}). Check --config.") from None
    settings = {key: value for key, value in settings.items() if key not in _RETIRED}
    for key, value in settings.items():
        if (kind := kinds.get(key.replace("-", "_"))) is None:
            known = ", ".join(sorted(name.replace("_", "-") for name in kinds))
            raise SettingError(f"{path}: {key!r} is not an option of this command. Its options are {known}.")
        types, wanted = _TYPES.get(kind, _TEXT)
        if type(value) not in types or (kind is list and not all(isinstance(item, str) for item in value)):
            raise SettingError(f"{path}: {key} must be {wanted}, not {value!r}.")
    return {key.replace("-", "_"): value for key, value in settings.items()}
