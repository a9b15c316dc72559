#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
