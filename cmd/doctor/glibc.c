#include "cmd/doctor/glibc.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>

bool glibc_can_audit(void)
{
    // Red Hat has added it to older releases, and this function of the loader came with it.
    return strverscmp(gnu_get_libc_version(), "2.35") >= 0 ||
           dlvsym(RTLD_DEFAULT, "_dl_audit_symbind_alt", "GLIBC_PRIVATE");
}
