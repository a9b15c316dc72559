#define STB_DS_IMPLEMENTATION
#include "lib/containers.h"
