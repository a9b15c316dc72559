"""A walk: finds the chain of references behind each live tensor, and tells the recorder.

schedule.c says when, and runs it on a thread of its own. It is bounded in time, runs none of the program's code, and
keeps no reference.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
import types

import gpumem_references as references
import gpumem_unreached
from gpumem_holders import Framework, Holder, OutOfTime, Search
from gpumem_stillness import stillness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from typing import Any

SECONDS = {b"learning": 0.25, b"growth": 0.25, b"failure": 1.5, b"exit": 1.0}
MOST_HOLDERS = 24
MOST_SHAPES = 256  # for each holder
LARGEST_CELL = 100_000
STANDARD_LIBRARY = os.path.dirname(os.__file__)

frameworks: list[type[Framework]] = []
library_modules: set[str] = set()
cells_sent: set[str] = set()
callbacks: list[object] = []  # the recorder has its address
errors_told: set[str] = set()


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def is_users(file: str) -> bool:
    folders = (STANDARD_LIBRARY, "<frozen ", "<eval_with_key", *(framework.folder for framework in frameworks))
    return not (file.startswith(folders) or "-packages/" in file or "/shims/gpumem_" in file)


def users_globals() -> Iterator[tuple[str, dict[Any, Any]]]:
    modules = sys.modules.copy()
    for name in sorted(modules.keys() - library_modules, key=lambda name: (name != "__main__", str(name))):
        names = references.globals_of(modules[name]) if issubclass(type(modules[name]), types.ModuleType) else {}
        if name == "__main__" or is_users(references.file_of(names)):
            yield name, names
        else:
            library_modules.add(name)


def add_globals(search: Search, module: str, names: dict[Any, Any], left_out: Container[str] = ()) -> None:
    if id(names) in search.seen:
        return
    search.seen[id(names)] = names
    prefix = "" if module == "__main__" else module + "."
    file = references.file_of(names) if prefix else ""
    for name, value in list(dict.items(names)):
        if type(name) is not str or name.startswith("__") or name in left_out:
            continue
        holder = search.root(prefix + name, module, file=file)
        search.add(value, holder)
        members = references.namespace_of(value) if issubclass(type(value), type) else {}
        if type(members.get("__module__")) is str and members["__module__"] == module:
            for member, inner in list(members.items()):
                search.add(inner, holder, f".{member}")
    search.run()


def add_modules(search: Search, modules: dict[str, dict[Any, Any]]) -> None:
    """A notebook's results and last error count only for what no variable keeps, since only that goes with them."""
    main = dict.copy(modules.get("__main__", {}))
    getter = main.get("get_ipython") if "_oh" in main else None
    shell = getter.__self__ if type(getter) is types.MethodType else None
    results = {"_oh", "Out", *(name for name in main if type(name) is str and name.rstrip("0123456789") == "_")}
    search.seen[id(shell)] = shell
    for module, names in modules.items():
        add_globals(search, module, names, () if shell is None else results)
    if shell is not None:
        search.add(main["_oh"], search.root("Out", "IPython"))
        search.add(main.get("_"), search.root("Out", "IPython"), "[]")
        search.run()
        search.add(vars(sys).get("last_value"), search.root("sys.last_exc.__traceback__", "IPython", "exception"))
        search.run()
        del search.seen[id(shell)]


def running_frames(search: Search) -> list[tuple[types.FrameType, bool, int]]:
    """Each thread's, outermost first, with whether it is in a pass. The oldest thread has the plainest names."""
    running: list[tuple[types.FrameType, bool, int]] = []
    for thread, innermost in list(sys._current_frames().items()):
        frames = []
        frame: types.FrameType | None = innermost
        while frame:
            frames.append(frame)
            search.seen[id(frame)] = frame
            frame = frame.f_back
        in_pass, own = False, []
        for frame in reversed(frames):
            if "/shims/gpumem_" not in frame.f_code.co_filename:
                in_pass |= any([framework.notice_frame(frame, in_pass) for framework in search.frameworks])
                own.append((frame, in_pass, thread))
        running[:0] = own
    return running


def add_exceptions(search: Search) -> None:
    for handled in getattr(sys, "_current_exceptions", dict)().values():
        search.add(handled, search.root("sys.exception().__traceback__", "", "exception"))
    for name in ("last_exc", "last_value", "last_traceback"):
        search.run()
        search.add(vars(sys).get(name), search.root(f"sys.{name}.__traceback__", "", "exception"))
    search.run()


def search_all(search: Search, thorough: bool) -> None:
    frames = running_frames(search)
    add_modules(search, dict(users_globals()))
    # The user's names come before a library's.
    for frame, in_pass, thread in sorted(frames, key=lambda each: not is_users(each[0].f_code.co_filename)):
        search.thread = thread
        if is_users(frame.f_code.co_filename):
            add_globals(search, "__main__", frame.f_globals)
        search.add_variables(frame, in_pass)
        search.run()
    search.run_later("graph")
    search.run_later("exception")
    add_exceptions(search)
    if (
        thorough
        and sum(holder.bytes for holder in search.holders.values()) < 0.9 * search.recorder.gpumem_walk_live_bytes()
    ):
        gpumem_unreached.reach_the_rest(search)


def record_holder(recorder: Any, holder: Holder) -> None:
    shown = 0
    for count, (address, memory) in enumerate(sorted(holder.memory.items(), key=lambda each: -each[1].size)):
        sizes = dtype = None
        if memory.describe and memory.shown == memory.size and count < MOST_SHAPES:
            # A nested tensor has no shape.
            with contextlib.suppress(RuntimeError):
                shape, type_name = memory.describe(memory.array)
                sizes, dtype = encoded(str(list(shape))), encoded(type_name)
        recorder.gpumem_held(address, memory.shown, sizes, dtype)
        shown += min(memory.shown, memory.size)
    kind, name = holder.described(shown)
    recorder.gpumem_holder(encoded(kind), encoded(name), encoded(holder.scope), encoded(holder.file))


def walk_references(recorder: Any, reason: bytes) -> None:
    search = Search(recorder, SECONDS[reason], lambda error: tell_of(error, recorder))
    try:
        for framework in frameworks:
            search.frameworks.append(framework(search))
        with contextlib.suppress(OutOfTime):
            search_all(search, reason in (b"failure", b"exit"))
        for each in search.frameworks:
            each.finish()
        holders = [holder for holder in search.holders.values() if holder.memory]
        for holder in sorted(holders, key=lambda holder: -holder.bytes)[:MOST_HOLDERS]:
            record_holder(recorder, holder)
    finally:
        for each in search.frameworks:
            each.close()
        # Its visitors refer back to it, and no tensor may have to wait for the garbage collector.
        vars(search).clear()


def record_cells(recorder: Any) -> None:
    """A notebook's cells are on no disk, only in linecache, where they have no time of change."""
    linecache = sys.modules.get("linecache")
    for file, entry in list(linecache.cache.items()) if linecache else []:
        if type(file) is str and file not in cells_sent and len(entry) == 4 and entry[1] is None:
            cells_sent.add(file)
            if is_users(file) and entry[0] <= LARGEST_CELL:
                recorder.gpumem_source(encoded(file), encoded("\n".join(line.rstrip("\n") for line in entry[2])))


def tell_of(error: Exception, recorder: Any) -> None:
    name = type(error).__name__
    if name not in errors_told:
        errors_told.add(name)
        recorder.gpumem_warn(0, encoded(f"some roles and holders are missing: a walk of the program met {name}"))


def walk(recorder: Any) -> None:
    reason = recorder.gpumem_walk_begin()
    if not reason:
        return
    with stillness:
        try:
            walk_references(recorder, reason)
            record_cells(recorder)
        except Exception as error:
            tell_of(error, recorder)


def declare(recorder: Any) -> None:
    word, text = ctypes.c_uint64, ctypes.c_char_p
    recorder.gpumem_walk_begin.restype = text
    recorder.gpumem_walk_live_bytes.restype = ctypes.c_int64
    recorder.gpumem_variable.restype = ctypes.py_object
    recorder.gpumem_variable.argtypes = [word, ctypes.c_int, ctypes.py_object]
    recorder.gpumem_name_module.restype = word
    recorder.gpumem_name_module.argtypes = [word, text, text]
    recorder.gpumem_claim.argtypes = [word, text, ctypes.c_int, word, text]
    recorder.gpumem_held.argtypes = [word, word, text, text]


def watch(framework: type[Framework], recorder: Any) -> None:
    """Has walks find this framework's arrays."""
    # With no GIL, nothing would keep the other threads still.
    if "t" in getattr(sys, "abiflags", ""):
        return
    frameworks.append(framework)
    if not callbacks:
        declare(recorder)
        callbacks.append(ctypes.CFUNCTYPE(None)(lambda: walk(recorder)))
        recorder.gpumem_walk_with(callbacks[0])
        atexit.register(recorder.gpumem_walk_last)
