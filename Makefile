# A thin front for CMake that first installs what is missing.
BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
WITH_DEPS = scripts/with-deps

.PHONY: all setup test demo dist lint clean

all: setup
	$(WITH_DEPS) cmake -B $(BUILD) $(CMAKE_FLAGS)
	$(WITH_DEPS) cmake --build $(BUILD) -j $(JOBS)

setup:
	@scripts/setup

test: all
	$(WITH_DEPS) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure

demo: all
	@$(WITH_DEPS) scripts/demo $(BUILD)

dist: all
	$(WITH_DEPS) cmake --build $(BUILD) --target dist

lint: all
	@scripts/setup lint
	$(WITH_DEPS) scripts/lint $(BUILD)

clean:
	rm -rf $(BUILD)

MAKEFLAGS += --no-print-directory
