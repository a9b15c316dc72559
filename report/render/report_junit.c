// One test case for each check. With no checks there is one, which any error fails.
#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/render.h"
#include "report/render/sections.h"

// The text is clean, but for its line ends.
static ssize_t write_escaped(void *out, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const char *entity = text[i] == '<'   ? "&lt;"
                             : text[i] == '>' ? "&gt;"
                             : text[i] == '&' ? "&amp;"
                             : text[i] == '"' ? "&quot;"
                                              : NULL;
        if (entity)
            fputs(entity, out);
        else
            fputc(text[i], out);
    }
    return (ssize_t)size;
}

struct xml {
    FILE *markup;
    FILE *text; // escapes what it is given, into `markup`
};

static void put_attribute(struct xml xml, const char *name, const char *value)
{
    fprintf(xml.markup, " %s=\"", name);
    fputs(value, xml.text);
    fputc('"', xml.markup);
}

static void put_case(struct xml xml, const char *suite, const struct check *check)
{
    const char *element = check->verdict == VERDICT_PASSED   ? "system-out"
                          : check->verdict == VERDICT_FAILED ? "failure"
                                                             : "error";
    fputs("    <testcase", xml.markup);
    put_attribute(xml, "classname", suite);
    put_attribute(xml, "name", check->name);
    fprintf(xml.markup, " time=\"0\">\n      <%s", element);
    if (check->verdict != VERDICT_PASSED) {
        put_attribute(xml, "type", check->name);
        put_attribute(xml, "message", check->summary);
    }
    fputc('>', xml.markup);
    section_check(&(struct document){xml.text}, check);
    fprintf(xml.markup, "</%s>\n    </testcase>\n", element);
}

static struct check check_for_errors(const struct job *job)
{
    if (job_met_error(job))
        return (struct check){"errors", VERDICT_FAILED, job->findings->summary};
    return (struct check){"errors", VERDICT_PASSED, "no GPU failure was found"};
}

bool render_report_junit(FILE *out, const struct report *report, struct error *error)
{
    const struct job *job = report->job;
    struct check fallback = check_for_errors(job);
    const struct check *checks = job->checks ? job->checks : &fallback;
    ptrdiff_t count = job->checks ? arrlen(job->checks) : 1, verdicts[VERDICT_UNJUDGED + 1] = {0};
    for (ptrdiff_t i = 0; i < count; i++)
        verdicts[checks[i].verdict]++;
    struct xml xml = {out, fopencookie(out, "w", (cookie_io_functions_t){.write = write_escaped})};
    if (!xml.text)
        return FAIL_ERRNO(error, "cannot write the report");
    setbuf(xml.text, NULL);
    // CI systems merge cases of one name, so those of different traces need different ones.
    char *suite = heap_format("gpumem.%s", path_name(job->traces->path));
    char *counts = heap_format("tests=\"%td\" failures=\"%td\" errors=\"%td\" time=\"0\"", count,
                               verdicts[VERDICT_FAILED], verdicts[VERDICT_UNJUDGED]);
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gpumem\" %s>\n  <testsuite",
            counts);
    put_attribute(xml, "name", suite);
    fprintf(out, " %s skipped=\"0\">\n", counts);
    for (ptrdiff_t i = 0; i < count; i++)
        put_case(xml, suite, &checks[i]);
    fputs("    <system-out>", out);
    render_report_text(xml.text, report, ASPECT_LINE);
    fputs("</system-out>\n  </testsuite>\n</testsuites>\n", out);
    fclose(xml.text);
    free(counts);
    free(suite);
    return true;
}
