# A thin front for CMake that first installs what is missing.
BUILD ?= build
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
FUZZ_FLAGS ?=
JOBS ?= $(shell nproc)
NEWEST ?=
WITH_DEPS = scripts/with-deps

.PHONY: all setup configure test test-packages test-newest fuzz demo dist wheel deb lint clean

all: configure
	$(WITH_DEPS) cmake --build $(BUILD) -j $(JOBS)

setup:
	@scripts/setup

configure: setup
	$(WITH_DEPS) cmake -B $(BUILD) $(CMAKE_FLAGS)

test: all
	$(WITH_DEPS) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure $(CTEST_FLAGS)

demo: all
	@$(WITH_DEPS) scripts/demo $(BUILD)

dist wheel: configure
	@scripts/setup dist
	$(WITH_DEPS) cmake --build $(BUILD) -j $(JOBS) --target $@

deb: all
	$(WITH_DEPS) cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)

test-packages: dist wheel deb
	$(WITH_DEPS) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure -C packages -R ^packages/

test-newest: all
	$(WITH_DEPS) scripts/test-newest $(BUILD) $(NEWEST)

fuzz: setup
	@scripts/setup ci
	$(WITH_DEPS) python3 tests/fuzz/run.py $(FUZZ_FLAGS)

lint: configure
	@scripts/setup lint
	$(WITH_DEPS) scripts/lint $(BUILD) $(JOBS)

clean:
	rm -rf $(BUILD)

MAKEFLAGS += --no-print-directory
