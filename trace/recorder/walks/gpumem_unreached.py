"""Climbs from the largest tensors that a walk did not reach, to a library's global or to a dead cycle."""

from __future__ import annotations

import gc
import itertools
import sys
import types

import gpumem_references as references

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from gpumem_holders import Search

CLIMBS = 3
MOST_LEVELS = 8
MOST_MEMBERS = 64


def find_unreached(search: Search) -> tuple[dict[int, Any], list[tuple[int, int, int]]]:
    """The arrays by id, and the size, address and id of each, largest first."""
    arrays, ranking = {}, []
    for framework in search.frameworks:
        wanted = framework.array_type
        for array in [item for item in gc.get_objects() if issubclass(type(item), wanted)]:
            address, size = framework.memory_of(array)
            if address and address not in search.owners:
                arrays[id(array)] = array
                ranking.append((size, address, id(array)))
    return arrays, sorted(ranking, reverse=True)


def sort_of(item: Any) -> object:
    return item.f_code if type(item) is types.FrameType else type(item)


def add_cycle(search: Search, members: dict[int, Any]) -> None:
    """A loop leaves many cycles of one sort, so the unreached objects of that sort are all counted."""
    for member in members.values():
        kind = type(member)
        if kind is types.FrameType:
            name = f"<frame of {member.f_code.co_name}>"
        elif references.is_written_in_python(kind) and not any(
            issubclass(kind, f.array_type) for f in search.frameworks
        ):
            name = references.name_of(kind)
        else:
            continue
        sort = sort_of(member)
        for item in gc.get_objects():
            if type(item) is kind and sort_of(item) is sort:
                search.add(item, search.root(name, "", "cycle"))
        return
    outermost = list(members.values())[-1]
    search.add(outermost, search.root(f"<{references.name_of(type(outermost))}>", "", "cycle"))


def climb(search: Search, arrays: dict[int, Any], start: int) -> None:
    members = {start: arrays[start]}
    level = [arrays[start]]
    referred: set[int] = set()
    unshared = object()
    for _ in range(MOST_LEVELS):
        search.check_time()
        found = gc.get_referrers(*level)
        own = {id(arrays), id(members), id(level), id(search.seen)}
        level.clear()
        while found:
            referrer = found.pop()
            # The call's own tuple of arguments may be among them.
            if sys.getrefcount(referrer) == sys.getrefcount(unshared):
                continue
            if id(referrer) in own or (type(referrer) is types.FrameType and referrer.f_globals is globals()):
                continue
            if references.is_globals(referrer):
                module = str(referrer.get("__name__"))
                for name, value in list(referrer.items()):
                    search.add(value, search.root(f"{module}.{name}", module, file=references.file_of(referrer)))
                return
            if id(referrer) in search.seen or len(members) > MOST_MEMBERS:
                return
            referred.update(map(id, gc.get_referents(referrer)))
            if id(referrer) not in members:
                members[id(referrer)] = referrer
                level.append(referrer)
        if not level:
            # One that nothing refers to is kept by native code.
            if referred.issuperset(members):
                add_cycle(search, members)
            return


def reach_the_rest(search: Search) -> None:
    arrays, ranking = find_unreached(search)
    for _, _, start in itertools.islice((entry for entry in ranking if entry[1] not in search.owners), CLIMBS):
        climb(search, arrays, start)
        search.run()
