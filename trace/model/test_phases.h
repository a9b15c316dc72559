// A test runner's phases are ranges like those of NVTX, told apart by their `status`.
#pragma once

enum {
    PHASE_OF_TEST = 1 // or of a fixture that several tests share
};
