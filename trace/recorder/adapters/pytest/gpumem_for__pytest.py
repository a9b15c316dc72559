"""Gives every pytest session a plug-in that makes a phase of each test. `-p no:gpumem` leaves it out."""

from __future__ import annotations

import functools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import ModuleType
    from typing import Any

SHARED, PASSED, FAILED = 1, 2, 3  # as in test_phases.h


def make_plugin(wrapper: Callable[[Any], Any], recorder: Any) -> object:
    def phase(name: str, status: Callable[[], int]) -> Iterator[None]:
        recorder.gpumem_test_begin(name.encode(errors="backslashreplace"))
        try:
            yield
        finally:
            recorder.gpumem_test_end(status())

    class Phases:
        failed = False

        def pytest_runtest_logreport(self, report: Any) -> None:
            self.failed |= report.failed

        @wrapper
        def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
            self.failed = False
            yield from phase(item.nodeid, lambda: FAILED if self.failed else PASSED)

        @wrapper
        def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
            """What tests share is not put down to the one that happens to ask first."""
            if fixturedef.scope == "function":
                yield
            else:
                place = getattr(fixturedef, "baseid", "").strip(".") and f" of {fixturedef.baseid}"
                yield from phase(f"fixture {fixturedef.argname}{place}", lambda: SHARED)

    return Phases()


def run_with_plugin(config: ModuleType, run: Callable[[ModuleType], None], recorder: Any) -> None:
    run(config)
    manager, hookimpl = getattr(config, "PytestPluginManager", None), getattr(config, "hookimpl", None)
    if not manager or not hookimpl:
        return
    start = manager.__init__

    @functools.wraps(start)
    def start_with_plugin(self: Any, *arguments: Any, **options: Any) -> None:
        start(self, *arguments, **options)
        self.register(make_plugin(hookimpl(hookwrapper=True), recorder), "gpumem")

    manager.__init__ = start_with_plugin


SHIMS = {"_pytest.config": run_with_plugin}
