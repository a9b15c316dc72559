-- The trace format. docs/trace-format.md explains it; the comments inside each statement show in `.schema`.

CREATE TABLE run (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    written_by    TEXT NOT NULL,    -- gpumem's version
    source        TEXT NOT NULL,    -- 'recording', or the imported format
    command       TEXT,             -- or the imported file
    started_us    INTEGER NOT NULL, -- since 1970; every time_us counts from here
    finished      INTEGER NOT NULL, -- 0 while it is being written
    exit_status   INTEGER,          -- as a shell shows it
    last_event    INTEGER NOT NULL,
    trimmed_event INTEGER           -- history up to here is thinned; NULL in a whole trace
);

CREATE TABLE processes (
    id          INTEGER PRIMARY KEY,
    pid         INTEGER,          -- comes again after an exec
    parent_pid  INTEGER,
    rank        INTEGER,
    host        TEXT,
    command     TEXT,
    lost_events INTEGER NOT NULL
);

CREATE TABLE gpus (               -- one process's use of one GPU
    id          INTEGER PRIMARY KEY,
    process     INTEGER NOT NULL REFERENCES processes,
    ordinal     INTEGER NOT NULL, -- as that process numbers it
    uuid        TEXT,
    name        TEXT,
    total_bytes INTEGER
);

CREATE TABLE pools (
    id                    INTEGER PRIMARY KEY,
    gpu                   INTEGER NOT NULL REFERENCES gpus,
    name                  TEXT NOT NULL,    -- 'pytorch', 'cupy', 'rmm', 'jax', or 'driver' for the program's own allocations ('julia' in Julia)
    strategy              TEXT NOT NULL,    -- the allocator in effect, going by its segments
    settings              TEXT,
    limit_bytes           INTEGER,
    requests              INTEGER NOT NULL,
    failures              INTEGER NOT NULL, -- requests that failed and were not recovered from
    peak_requested_bytes  INTEGER NOT NULL,
    peak_reserved_bytes   INTEGER NOT NULL,
    final_requested_bytes INTEGER NOT NULL,
    final_reserved_bytes  INTEGER NOT NULL,
    peak_event            INTEGER NOT NULL, -- where peak_requested_bytes was first reached
    opaque                INTEGER NOT NULL  -- 1 where its requests were not seen
);

CREATE TABLE frames (
    id            INTEGER PRIMARY KEY,
    file          TEXT,
    line          INTEGER,
    function      TEXT,
    module        TEXT,           -- the binary; NULL for Python
    module_offset INTEGER,
    installed_in  TEXT            -- the folder of its package, where that is no site-packages
);

CREATE TABLE stacks (             -- a call tree: a stack is its innermost node
    id     INTEGER PRIMARY KEY,
    caller INTEGER REFERENCES stacks,
    frame  INTEGER NOT NULL REFERENCES frames
);

CREATE TABLE sites (              -- who did something, and from where
    id            INTEGER PRIMARY KEY,
    process       INTEGER NOT NULL REFERENCES processes,
    gpu           INTEGER REFERENCES gpus,
    pool          INTEGER REFERENCES pools,  -- that was asked, or that asked the driver
    private_pool  INTEGER,
    thread        INTEGER,
    stream        INTEGER NOT NULL,
    kind          TEXT,                      -- 'request', or a kind of driver memory or handle
    call          TEXT,                      -- the driver call
    library       TEXT,                      -- that made the call: 'cuBLAS', ...
    entry         TEXT,                      -- its entry point that was running
    stack         INTEGER REFERENCES stacks, -- Python
    native_stack  INTEGER REFERENCES stacks,
    forward_stack INTEGER REFERENCES stacks, -- of the operation whose gradient is being computed
    line          INTEGER REFERENCES frames, -- the user's line
    backward      INTEGER NOT NULL,          -- in a backward pass
    restored      INTEGER NOT NULL           -- part of the checkpoint that the trace starts from
);

CREATE TABLE allocations (        -- one row holds up to three events
    event           INTEGER PRIMARY KEY,     -- its birth; event numbers order the whole trace
    site            INTEGER NOT NULL REFERENCES sites,
    time_us         INTEGER NOT NULL,
    address         INTEGER NOT NULL,
    size            INTEGER NOT NULL,
    freed_after     INTEGER,                 -- events from its birth to its free; NULL if never freed
    lifetime_us     INTEGER,
    free_site       INTEGER REFERENCES sites,
    completed_after INTEGER,                 -- events from its free until the memory was usable again
    label           INTEGER REFERENCES labels,
    shape           INTEGER REFERENCES shapes
);

CREATE TABLE events (             -- every event that is no part of an allocation's life
    event      INTEGER PRIMARY KEY,
    type       TEXT NOT NULL,
    site       INTEGER NOT NULL REFERENCES sites,
    time_us    INTEGER NOT NULL,
    address    INTEGER,
    size       INTEGER,
    free_bytes INTEGER,           -- on the whole GPU
    status     INTEGER,           -- of a failed call
    recovered  INTEGER,           -- 1 where a retry or a fallback overcame the failure
    text       TEXT,
    label      INTEGER REFERENCES labels, -- of a failed request
    shape      INTEGER REFERENCES shapes
);

CREATE TABLE notes (
    id      INTEGER PRIMARY KEY,
    process INTEGER REFERENCES processes,
    gap     INTEGER NOT NULL,     -- 1 where it tells of missing events
    text    TEXT NOT NULL
);

CREATE TABLE facts (              -- what each process ran with
    id      INTEGER PRIMARY KEY,
    process INTEGER NOT NULL REFERENCES processes,
    kind    TEXT NOT NULL,        -- 'environment', 'driver', 'library', 'package' or 'process'
    name    TEXT NOT NULL,
    value   TEXT NOT NULL
);

CREATE TABLE labels (             -- what a request is; NULL where that is not known
    id           INTEGER PRIMARY KEY,
    role         TEXT NOT NULL,   -- 'parameter', 'activation', ..., or 'other'
    module_path  TEXT,            -- in a backward pass, the forward module's
    module_class TEXT,
    operator     TEXT,
    tensor_name  TEXT             -- of a parameter or a buffer, or of what belongs to one
);

CREATE TABLE shapes (
    id    INTEGER PRIMARY KEY,
    sizes TEXT NOT NULL,          -- a JSON array
    dtype TEXT
);

CREATE TABLE walks (              -- one search of a process's references for its live tensors
    id      INTEGER PRIMARY KEY,
    process INTEGER NOT NULL REFERENCES processes,
    reason  TEXT NOT NULL,        -- 'learning', 'growth', 'failure' or 'exit'
    event   INTEGER NOT NULL      -- the last one before it
);

CREATE TABLE holders (            -- a chain of references, and the tensors that a walk reached by it
    id          INTEGER PRIMARY KEY,
    walk        INTEGER NOT NULL REFERENCES walks,
    pool        INTEGER NOT NULL REFERENCES pools,
    kind        TEXT NOT NULL,    -- 'variable', 'view', 'graph', 'exception', 'cycle', 'ipc', 'coroutines' or 'threads'
    name        TEXT NOT NULL,
    scope       TEXT,             -- the function or module whose variable starts the chain
    bytes       INTEGER NOT NULL,
    tensors     INTEGER NOT NULL,
    shown_bytes INTEGER NOT NULL, -- less than bytes where views keep more than they show
    in_library  INTEGER NOT NULL  -- 1 where that variable is not in the user's own code
);

CREATE TABLE holder_sites (       -- those of a holder's tensors that one site made
    id      INTEGER PRIMARY KEY,
    holder  INTEGER NOT NULL REFERENCES holders,
    site    INTEGER NOT NULL REFERENCES sites,
    label   INTEGER REFERENCES labels, -- of the largest
    shape   INTEGER REFERENCES shapes,
    bytes   INTEGER NOT NULL,
    tensors INTEGER NOT NULL
);

CREATE TABLE source_lines (       -- the user's blamed lines, with strings and comments blanked
    id    INTEGER PRIMARY KEY,
    frame INTEGER NOT NULL REFERENCES frames,
    text  TEXT NOT NULL
);

CREATE VIEW places AS             -- sites, spelled out
SELECT s.id AS site, p.pid, p.rank, g.ordinal AS gpu, s.pool AS pool_id, o.name AS pool, s.private_pool,
       s.thread, s.stream, s.kind, s.call, s.library, s.entry,
       f.file, f.line, f.function, s.backward, s.restored,
       coalesce(f.file || ':' || coalesce(f.line, 0), f.module || printf('+0x%x', f.module_offset),
                CASE WHEN s.backward THEN 'backward pass' ELSE 'unknown line' END) AS location
FROM sites s JOIN processes p ON p.id = s.process LEFT JOIN gpus g ON g.id = s.gpu
     LEFT JOIN pools o ON o.id = s.pool LEFT JOIN frames f ON f.id = s.line;

CREATE VIEW lifetimes AS          -- allocations of both layers, spelled out
SELECT a.event, a.time_us, a.address, a.size, a.event + a.freed_after AS free_event,
       a.time_us + a.lifetime_us AS free_time_us,
       a.event + a.freed_after + a.completed_after AS complete_event, p.*
FROM allocations a JOIN places p USING (site);

CREATE VIEW requests AS           -- what the program asked of its pools; with no pool, of the driver
SELECT * FROM lifetimes
WHERE kind = 'request' OR pool_id IN (
    SELECT id FROM pools own WHERE name = 'driver' AND NOT EXISTS (
        SELECT 1 FROM pools WHERE gpu = own.gpu AND name <> 'driver' AND peak_reserved_bytes + failures > 0));

CREATE VIEW tensors AS            -- requests, with what each is
SELECT r.*, coalesce(l.role, 'other') AS role, l.module_path, l.module_class, l.operator, l.tensor_name,
       s.sizes AS shape, s.dtype
FROM requests r JOIN allocations a USING (event)
     LEFT JOIN labels l ON l.id = a.label LEFT JOIN shapes s ON s.id = a.shape;

CREATE VIEW held AS               -- holders, spelled out
SELECT h.id AS holder, h.walk, w.reason, w.event, p.pid, p.rank, g.ordinal AS gpu, o.name AS pool,
       h.kind, h.name, h.scope, h.bytes, h.tensors, h.shown_bytes
FROM holders h JOIN walks w ON w.id = h.walk JOIN processes p ON p.id = w.process
     JOIN pools o ON o.id = h.pool JOIN gpus g ON g.id = o.gpu;

CREATE VIEW held_lines AS         -- where each holder's tensors were made
SELECT k.holder, h.walk, h.name, k.bytes, k.tensors, coalesce(l.role, 'other') AS role, l.module_path,
       s.sizes AS shape, s.dtype, p.*
FROM holder_sites k JOIN holders h ON h.id = k.holder JOIN places p USING (site)
     LEFT JOIN labels l ON l.id = k.label LEFT JOIN shapes s ON s.id = k.shape;

CREATE VIEW sources AS
SELECT DISTINCT f.file, f.line, s.text FROM source_lines s JOIN frames f ON f.id = s.frame;

CREATE VIEW handles AS            -- size is what each was measured to cost
SELECT * FROM lifetimes
WHERE kind IN ('context', 'stream', 'event', 'module', 'graph', 'graph-exec', 'memory-pool', 'library-handle');

CREATE VIEW driver_allocations AS
SELECT * FROM lifetimes
WHERE kind NOT IN ('request', 'context', 'stream', 'event', 'module', 'graph', 'graph-exec', 'memory-pool',
                   'library-handle');

CREATE VIEW checks AS             -- what the driver said; a change since the last one is the call's
SELECT e.event, e.time_us, e.size AS process_bytes, e.free_bytes, e.text AS kernel, p.*
FROM events e JOIN places p USING (site) WHERE e.type = 'check';

CREATE VIEW failures AS
SELECT e.event, e.time_us, e.size, e.free_bytes, e.status, e.text AS status_name,
       coalesce(e.recovered, 0) AS recovered, p.*, l.module_path, l.operator, s.sizes AS shape, s.dtype
FROM events e JOIN places p USING (site) LEFT JOIN labels l ON l.id = e.label
     LEFT JOIN shapes s ON s.id = e.shape
WHERE e.type IN ('failure', 'library-failure');

CREATE VIEW dropped AS            -- in thinned history: allocations that came and went, summed by site
SELECT e.event, e.time_us, e.address AS count, coalesce(e.size, 0) AS bytes, p.*
FROM events e JOIN places p USING (site) WHERE e.type = 'dropped';

CREATE VIEW peak_lines AS         -- which lines hold the most at each pool's peak
SELECT r.pid, r.gpu, r.pool, r.location, r.function, r.backward, sum(r.size) AS bytes, count(*) AS requests
FROM requests r JOIN pools o ON o.id = r.pool_id
WHERE r.event <= o.peak_event AND (r.complete_event IS NULL OR r.complete_event > o.peak_event)
GROUP BY r.pool_id, r.location, r.function, r.backward ORDER BY bytes DESC;

CREATE VIEW stack_frames AS       -- each stack, innermost frame first
WITH RECURSIVE walk(stack, depth, node) AS (
    SELECT id, 0, id FROM stacks WHERE id IN (
        SELECT stack FROM sites UNION SELECT native_stack FROM sites UNION SELECT forward_stack FROM sites)
    UNION ALL
    SELECT stack, depth + 1, caller FROM walk JOIN stacks ON id = node WHERE caller IS NOT NULL)
SELECT w.stack, w.depth, f.file, f.line, f.function, f.module, f.module_offset
FROM walk w JOIN stacks s ON s.id = w.node JOIN frames f ON f.id = s.frame;
