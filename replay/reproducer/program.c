// The text that all reproducers share.
#include <string.h>

#include "replay/reproducer/parts.h"

// Nothing but a version number gets through.
static void print_version(FILE *out, const char *label, const char *version)
{
    if (version && *version && !version[strspn(version, "0123456789.")])
        fprintf(out, "// %s: %.32s\n", label, version);
}

void program_preamble(FILE *out, const struct catalog *catalog, row_id process)
{
    fputs("//\n", out);
    print_version(out, "Recorded with driver", catalog_fact(catalog, process, FACT_DRIVER, "version"));
    for (const struct library *library = libraries; library->name; library++)
        print_version(out, library->name, catalog_fact(catalog, process, FACT_LIBRARY, library->name));
    fputs(
        "// Build: cc reproducer.c -o reproducer -I/usr/local/cuda/include -L/usr/local/cuda/lib64/stubs -lcuda -ldl"
        " -Wl,-rpath,/usr/local/cuda/lib64\n"
        "// It exits 1 where it fails as recorded, 0 where the call succeeds, and 2 on any other error.\n"
        "#include <cuda.h>\n"
        "#include <dlfcn.h>\n"
        "#include <stdio.h>\n"
        "#include <stdlib.h>\n"
        "\n"
        "#define MIB ((size_t)1 << 20)\n"
        "#define CHECK(call) check(call, #call)\n"
        "\n"
        "static void check(int status, const char *call)\n"
        "{\n"
        "    if (status) {\n"
        "        fprintf(stderr, \"cannot set the scene: %s gave %d\\n\", call, status);\n"
        "        exit(2);\n"
        "    }\n"
        "}\n"
        "\n",
        out);
}

void program_start(FILE *out)
{
    fputs("int main(void)\n"
          "{\n"
          "    CUcontext context;\n"
          "    CHECK(cuInit(0));\n"
          "    CHECK(cuDevicePrimaryCtxRetain(&context, 0));\n"
          "    CHECK(cuCtxSetCurrent(context));\n"
          "\n",
          out);
}

void program_finish(FILE *out, const char *call, int expected, const char *expected_name)
{
    if (!expected) {
        fprintf(out, "    printf(\"%s gave %%d\\n\", status);\n    return status != 0;\n}\n", call);
        return;
    }
    fprintf(out,
            "    printf(\"%s gave %%d%%s\\n\", status, status == %d ? \" (%s), as recorded\" : \"\");\n"
            "    return status == %d ? 1 : status ? 2 : 0;\n"
            "}\n",
            call, expected, expected_name ? expected_name : "a failure", expected);
}
