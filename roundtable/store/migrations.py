"""The schema. Migration N is MIGRATIONS[N - 1]; `user_version` counts those applied. Only ever append."""

MIGRATIONS = (
    """
    CREATE TABLE commands (  -- the first reply to each request id, kept for a day
        request_id TEXT PRIMARY KEY,
        at REAL NOT NULL,
        reply TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        run_id TEXT,
        type TEXT NOT NULL,
        data TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_by_run ON events (run_id, id);

    CREATE TABLE texts (  -- replies and the parts of prompts, each stored once
        id INTEGER PRIMARY KEY,
        digest BLOB NOT NULL UNIQUE,
        body TEXT NOT NULL
    ) STRICT;

    CREATE TABLE prompts (  -- a tree, so that prompts which begin alike share their rows
        id INTEGER PRIMARY KEY,
        start INTEGER NOT NULL,  -- the prompt that this one goes on from, or 0
        part INTEGER NOT NULL REFERENCES texts,
        UNIQUE (start, part)
    ) STRICT;

    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        status TEXT NOT NULL,
        sitting TEXT NOT NULL,  -- one for each start or resume; fences out the conductor of an earlier one
        budget TEXT NOT NULL,
        facts TEXT NOT NULL,
        halted_by TEXT,
        exit_status INTEGER,
        created_at REAL NOT NULL,
        seconds REAL NOT NULL DEFAULT 0,  -- time spent running, up to updated_at
        updated_at REAL NOT NULL
    ) STRICT;
    CREATE INDEX runs_by_status ON runs (status);

    CREATE TABLE steps (  -- one row for each attempt
        run_id TEXT NOT NULL REFERENCES runs,
        name TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        status TEXT NOT NULL,
        input_hash TEXT NOT NULL,
        seat TEXT,  -- NULL unless the step is a model call
        provider TEXT,
        model TEXT,
        prompt INTEGER REFERENCES prompts,
        is_repair INTEGER NOT NULL DEFAULT 0,
        reply INTEGER REFERENCES texts,
        result TEXT,
        failure TEXT,
        written_off INTEGER NOT NULL DEFAULT 0,  -- a failure that a resume has forgiven
        input_tokens INTEGER NOT NULL DEFAULT 0,
        cached_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0,
        estimated INTEGER NOT NULL DEFAULT 0,
        cost_usd REAL,
        began_at REAL NOT NULL,
        ended_at REAL,
        PRIMARY KEY (run_id, name, attempt)
    ) STRICT;
    CREATE INDEX open_steps ON steps (provider) WHERE status = 'open';

    CREATE TABLE debates (
        run_id TEXT PRIMARY KEY REFERENCES runs,
        agenda TEXT NOT NULL,  -- of its latest part: an extension replaces it
        round INTEGER NOT NULL,
        phase TEXT NOT NULL,
        request TEXT,  -- a hash of the tool call that began this part, by which a retry is known
        collected INTEGER NOT NULL DEFAULT 0  -- whether a caller has had this part's result
    ) STRICT;
    CREATE INDEX debates_by_request ON debates (request);

    CREATE TABLE remarks (  -- a debate's transcript
        run_id TEXT NOT NULL REFERENCES debates,
        position INTEGER,  -- NULL while an interjection waits for the speaker to finish
        key TEXT NOT NULL,
        kind TEXT NOT NULL,
        round INTEGER NOT NULL,
        agent TEXT,
        text INTEGER NOT NULL REFERENCES texts,
        details TEXT NOT NULL,
        UNIQUE (run_id, key),
        UNIQUE (run_id, position)
    ) STRICT;

    CREATE TABLE tokens (  -- seats' keys to the gateway, good while their run is running
        digest TEXT PRIMARY KEY,
        run_id TEXT NOT NULL REFERENCES runs,
        agent_id TEXT NOT NULL,
        role TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX tokens_by_run ON tokens (run_id);
    """,
)
