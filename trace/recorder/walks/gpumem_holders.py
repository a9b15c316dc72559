"""Follows references breadth first, and charges each tensor's memory to the first chain that reaches it."""

from __future__ import annotations

import collections
import itertools
import time
import types

import gpumem_references as references

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Visitor = Callable[[Any, "Holder"], None]

FIRST_ELEMENTS = 256  # the rest of a container is read only if these lead to a tensor
MOST_ELEMENTS = 200_000
MOST_OBJECTS = 500_000
LONGEST_NAME = 120
MOST_IN_A_CALL = 4  # a variable that keeps more tensors than this is collecting them


class OutOfTime(BaseException):
    pass


class Holder:
    """A chain of references. Only those of the kinds `variable` and `cycle` grow longer."""

    __slots__ = (
        "bytes",
        "calls",
        "file",
        "fruitful",
        "in_pass",
        "kind",
        "memory",
        "name",
        "parent",
        "scope",
        "threads",
        "waits",
    )

    def __init__(self, name: str, scope: str, file: str, kind: str, in_pass: bool, parent: Holder | None) -> None:
        self.name, self.scope, self.kind, self.parent = name, scope, kind, parent
        self.file = file  # of the scope, where that may be a library's
        self.in_pass = in_pass  # it starts inside a module's call or an optimizer's step
        self.memory: dict[int, Memory] = {}
        self.bytes = 0
        self.fruitful = False  # it or a longer one keeps memory
        self.calls = 0  # in which the variable has a value of its own
        self.threads: set[int] = set()  # whose frames led to its memory; what they share is all found from the first
        self.waits = False  # one of those is a coroutine's that is not running

    def described(self, shown: int) -> tuple[str, str]:
        """Its kind and name, by what it turned out to keep."""
        if self.kind != "variable":
            return self.kind, self.name
        root = self
        while root.parent:
            root = root.parent
        if root.waits and root.calls > 1 and len(self.memory) <= MOST_IN_A_CALL * root.calls:
            return "coroutines", self.name
        # A container that is written in C shows no steps.
        opaque = root is self and len(self.memory) > max(self.calls, MOST_IN_A_CALL)
        kind = "view" if shown < self.bytes / 2 else "threads" if len(self.threads) > 1 else "variable"
        return kind, self.name + "[]" * opaque


class Memory:
    """One request. `describe` gives the sizes and the type of `array`, which is the first to show it."""

    __slots__ = ("array", "describe", "shown", "size")

    def __init__(self, size: int, array: object, describe: Callable[[Any], tuple[Iterable[int], str]] | None) -> None:
        self.size, self.shown, self.array, self.describe = size, 0, array, describe


class Framework:
    """What a shim adds to a walk. One is made for each walk."""

    folder = "\0"  # its code is not the user's
    array_type: type

    def __init__(self, search: Search) -> None:
        self.search = search

    def visitor_for(self, kind: type) -> Visitor | None:
        return self.visit_array if issubclass(kind, self.array_type) else None

    def visit_array(self, array: Any, holder: Holder) -> None:
        raise NotImplementedError

    def memory_of(self, array: Any) -> tuple[int, int]:
        """The address and size of the request behind it, or zeros."""
        raise NotImplementedError

    def notice_frame(self, frame: types.FrameType, in_pass: bool) -> bool:
        """Sees each running frame, outermost first. Says whether a pass begins there."""
        return False

    def finish(self) -> None:
        """Tells the recorder what it has learnt."""

    def close(self) -> None:
        pass


class Search:
    def __init__(self, recorder: Any, seconds: float, tell_of: Callable[[Exception], None]) -> None:
        self.recorder, self.tell_of = recorder, tell_of
        self.deadline = time.thread_time() + seconds
        self.frameworks: list[Framework] = []
        self.thread = 0  # whose frames are being followed
        self.seen: dict[int, object] = {}  # kept alive, so that no id comes twice
        self.holders: dict[tuple[object, ...], Holder] = {}
        self.owners: dict[int, Holder] = {}  # by address
        self.queue: collections.deque[tuple[object, Holder, Visitor]] = collections.deque()
        self.visitors: dict[int, Visitor | None] = {}
        self.unshown_steps: dict[int, str] = {}  # by id: an exception's chain ends at its traceback
        self.unread: list[tuple[Iterator[tuple[str, Any]], Holder, Holder]] = []
        # These count only what no plain reference keeps.
        self.later: dict[str, list[tuple[object, Holder]]] = {"graph": [], "exception": []}

    def root(self, name: str, scope: str, kind: str = "variable", in_pass: bool = False, file: str = "") -> Holder:
        return self.holders.setdefault((name, scope, kind), Holder(name, scope, file, kind, in_pass, None))

    def extend(self, holder: Holder, step: str, kind: str = "") -> Holder:
        if not step or holder.kind not in ("variable", "cycle") or len(holder.name) > LONGEST_NAME:
            return holder
        longer = self.holders.get((holder, step))
        if not longer:
            kind = kind if kind and holder.kind == "variable" else holder.kind
            longer = Holder(holder.name + step, holder.scope, holder.file, kind, holder.in_pass, holder)
            self.holders[holder, step] = longer
        return longer

    def add(self, item: object, holder: Holder, step: str = "") -> None:
        kind = type(item)
        if id(kind) not in self.visitors:
            self.seen[id(kind)] = kind
            self.visitors[id(kind)] = self.visitor_for(kind)
        visitor = self.visitors[id(kind)]
        if visitor and id(item) not in self.seen:
            self.seen[id(item)] = item
            self.queue.append((item, self.extend(holder, step), visitor))
            if holder.kind == "exception":
                self.unshown_steps[id(item)] = step

    def add_variables(self, frame: types.FrameType, in_pass: bool = False, waits: bool = False) -> None:
        code = frame.f_code
        for name, value in references.variables_of(frame, self.recorder):
            holder = self.root(name, getattr(code, "co_qualname", code.co_name), in_pass=in_pass, file=code.co_filename)
            holder.calls += id(value) not in self.seen
            holder.waits |= waits
            self.add(value, holder)

    def add_later(self, item: object, holder: Holder, step: str, kind: str) -> None:
        if holder.kind == "variable" and kind in self.later:
            self.later[kind].append((item, self.extend(holder, step, kind)))
        else:
            self.add(item, holder)

    def keep(self, holder: Holder, address: int, memory: Memory, shown: int) -> None:
        if self.owners.setdefault(address, holder) is not holder:
            return
        if address not in holder.memory:
            holder.memory[address] = memory
            holder.bytes += memory.size
            holder.threads.add(self.thread)
        holder.memory[address].shown += shown
        shorter: Holder | None = holder
        while shorter and not shorter.fruitful:
            shorter.fruitful = True
            shorter = shorter.parent

    def visitor_for(self, kind: type) -> Visitor | None:
        for framework in self.frameworks:
            if visitor := framework.visitor_for(kind):
                return visitor
        if issubclass(kind, (BaseException, types.TracebackType)):
            return self.visit_exception
        if kind is types.FrameType:
            return self.visit_frame
        if kind is types.CoroutineType:
            return self.visit_coroutine
        readers = references.readers_for(kind)
        return (lambda item, holder: self.read(item, holder, readers)) if readers else None

    def read(self, item: object, holder: Holder, readers: list[references.Reader]) -> None:
        for reader in readers:
            steps = iter(reader(item))
            count = 0
            for step, referent in itertools.islice(steps, FIRST_ELEMENTS):
                self.add(referent, holder, step)
                count += 1
            if count == FIRST_ELEMENTS:
                self.unread.append((steps, holder, self.extend(holder, "[]")))

    def visit_exception(self, item: object, holder: Holder) -> None:
        for _, referent in references.read_referents(item):
            self.add_later(referent, holder, ".__traceback__", "exception")

    def visit_frame(self, frame: types.FrameType, holder: Holder) -> None:
        for name, value in references.variables_of(frame, self.recorder):
            self.add(value, holder, "." + name)

    def visit_coroutine(self, coroutine: Any, holder: Holder) -> None:
        """Its variables go by their own names, as a running call's do."""
        if holder.kind == "variable" and coroutine.cr_frame and not coroutine.cr_running:
            self.add_variables(coroutine.cr_frame, waits=True)
        self.read(coroutine, holder, [references.read_referents])

    def check_time(self) -> None:
        if time.thread_time() > self.deadline or len(self.seen) > MOST_OBJECTS:
            raise OutOfTime

    def run(self) -> None:
        """Follows all that has been added."""
        for count in itertools.count():
            if not count % 512:
                self.check_time()
            try:
                if self.queue:
                    item, holder, visitor = self.queue.popleft()
                    visitor(item, holder)
                elif self.unread:
                    steps, holder, elements = self.unread.pop()
                    for step, referent in itertools.islice(steps, MOST_ELEMENTS if elements.fruitful else 0):
                        self.add(referent, holder, step)
                else:
                    return
            except RuntimeError:
                # Another thread has changed a container, or the framework refuses to tell of this object.
                continue
            except Exception as error:
                self.tell_of(error)

    def run_later(self, kind: str) -> None:
        for item, holder in self.later.pop(kind):
            self.add(item, holder)
            self.run()
