#include "trace/formats/other_files.h"

#include <string.h>

#include "lib/array.h"
#include "lib/decoder.h"
#include "lib/text.h"

#define RECORD "gpumem record -- COMMAND"
#define RECORD_IT "record the job: " RECORD
#define RECORD_OR_SNAPSHOT                                                                                   \
    "record the job with `" RECORD "`, or call torch.cuda.memory._record_memory_history() at its start and " \
    "torch.cuda.memory._dump_snapshot(\"snapshot.pickle\") later"
#define CHROME_TRACE "save the same profile with export_chrome_trace(\"trace.json\"), or " RECORD_IT
#define SNAPSHOT_AGAIN(load)                                                                                 \
    "save it with torch.cuda.memory._dump_snapshot(), or convert it: pickle.dump(" load                      \
    ", open(\"snapshot.pickle\", \"wb\"))"
#define MEMORY_STATS "the result of torch.cuda.memory_stats(), which has totals alone"
#define SQLITE "SQLite format 3"
#define SQLITE_APPLICATION_AT 68
#define ZIP "PK\3\4"

// The first row that fits decides. A file must have all that its row gives.
static const struct signature {
    struct other_file file;
    const char *magic; // its bytes at `offset`
    size_t offset;
    const char *starts;   // its text, but for a byte-order mark and spaces
    const char *holds[4]; // any of these, near its start
} signatures[] = {
    {{"a report of Nsight Systems", RECORD_IT}, "NVIDIA Tegra Profiler Report"},
    {{"a report of Nsight Compute", RECORD_IT}, "NVR"},
    {{"an SQLite export of Nsight Systems or nvprof", RECORD_IT},
     SQLITE,
     .holds = {"CUPTI_ACTIVITY_KIND_", "StringIds", "TARGET_INFO_", "REFERENCES ENUM_"}},
    // As JSON, text, HDF5 or Arrow, it starts with its table of strings.
    {{"an export of Nsight Systems", RECORD_IT},
     .holds = {"[Broken backtraces]", "repetitive string values"}},
    {{"a table of Nsight Systems' statistics", RECORD_IT},
     .holds = {"Time (%),Total Time (ns)", "Start (ns),Duration (ns)", "Time (%)  Total Time (ns)"}},
    {{"a memory snapshot that torch.save has wrapped", SNAPSHOT_AGAIN("torch.load(FILE)")},
     ZIP,
     .holds = {"segment_pool_id", "device_traces"}},
    {{"a file of torch.save, such as a checkpoint, and says nothing of a job's memory", RECORD_OR_SNAPSHOT},
     ZIP,
     .holds = {"/data.pkl"}},
    {{"a zip archive, such as a spreadsheet writes"}, ZIP},
    {{"packed with bzip2", "unpack it first"}, "BZh"},
    {{"a tar archive", "take the file out of it first"}, "ustar", 257},
    {{"packed twice", "unpack it first"}, "\x1f\x8b"},
    {{"a Git LFS pointer", "fetch the file itself with `git lfs pull`"}, "version https://git-lfs"},
    {{"a pprof profile, such as JAX's save_device_memory_profile writes, and has one moment's totals alone",
      "record the job: gpumem record --jax-requests -- COMMAND"},
     "\x0a\x04\x08\x01\x10\x02"},
    {{"a memory snapshot that was saved as JSON", SNAPSHOT_AGAIN("json.load(open(FILE))")},
     .starts = "{",
     .holds = {"\"device_traces\":", "\"segment_pool_id\":"}},
    {{"a list of PyTorch's segments that was saved as JSON", SNAPSHOT_AGAIN("json.load(open(FILE))")},
     .starts = "[",
     .holds = {"\"segment_pool_id\":"}},
    {{MEMORY_STATS, RECORD_OR_SNAPSHOT}, "\x80", .holds = {"active.all.current"}},
    {{MEMORY_STATS, RECORD_OR_SNAPSHOT}, .holds = {"active.all.allocated"}},
    {{"the timeline of torch.profiler's export_memory_timeline, which has no addresses or stacks",
      CHROME_TRACE},
     .starts = "[["},
    {{"a page that gpumem wrote", "give it the trace that the page was made from"},
     .starts = "<",
     .holds = {"<title>gpumem"}},
    {{"the picture of torch.profiler's export_memory_timeline", CHROME_TRACE},
     .starts = "<",
     .holds = {"Memory Timeline HTML"}},
    {{"a table that gpumem exported", "give it the trace that the table was made from"},
     .starts = "event,time_us,type,pid,rank,"},
    {{"a Perfetto trace that gpumem exported", "give it the trace that this was made from"},
     "P\x01\xe2\x03",
     4},
    {{"JSON"}, .starts = "{"},
    {{"a web page with no snapshot in it"}, .starts = "<"},
    {{"the table of torch.cuda.memory_summary(), which has totals alone", RECORD_OR_SNAPSHOT},
     .holds = {"PyTorch CUDA memory summary"}},
    {{"text with PyTorch's out-of-memory message, which tells of the last request alone", RECORD_OR_SNAPSHOT},
     .holds = {"CUDA out of memory"}},
    {{"the output of nvidia-smi, which has totals alone", RECORD_IT},
     .holds = {"NVIDIA-SMI", "memory.used [MiB]"}},
};

static bool holds_any(const struct signature *signature, const uint8_t *start, size_t size, const char *text)
{
    for (const char *const *part = signature->holds;
         part < signature->holds + COUNT_OF(signature->holds) && *part; part++)
        if (memmem(start, size, *part, strlen(*part)) || text_has(text, *part))
            return true;
    return !*signature->holds;
}

static bool starts_with(const char *text, const char *marks)
{
    for (; *marks; marks++, text++)
        if (*(text += strspn(text, " \t\r\n")) != *marks)
            return false;
    return true;
}

static bool fits(const struct signature *signature, const uint8_t *start, size_t size, const char *text)
{
    size_t length = signature->magic ? strlen(signature->magic) : 0;
    return (!length || (size >= signature->offset + length &&
                        !memcmp(start + signature->offset, signature->magic, length))) &&
           (!signature->starts || starts_with(text, signature->starts)) &&
           holds_any(signature, start, size, text);
}

const struct other_file *other_file_of(const uint8_t *start, size_t size)
{
    struct text_start preview = decoder_preview(start, size);
    // A trace names its application, and Nsight's exports do not.
    if (text_starts(preview.text, SQLITE) && size > SQLITE_APPLICATION_AT && start[SQLITE_APPLICATION_AT])
        return NULL;
    // What gpumem reads holds a user's own words, so no word alone can tell against it.
    bool structured = *start == 0x80 ||
                      text_starts_any(preview.text, (const char *const[]){SQLITE, "<", NULL}) ||
                      text_has(preview.text, "\"ph\":") || text_has(preview.text, "Pointer,Size");
    for (const struct signature *each = signatures; each < signatures + COUNT_OF(signatures); each++)
        if ((each->magic || each->starts || !structured) && fits(each, start, size, preview.text))
            return &each->file;
    return NULL;
}
