"""The store's schema, as a list of migrations. Never edit one that has been released: append another.

A store is in format N once the first N migrations have been applied, and SQLite's `user_version` holds N.
Some columns keep older names than the code uses: `sitting` is the epoch, `agenda` a debate's parameters,
`remarks` its messages, `parks_until` the end of a rate limit, and `take` the attempt at a task.
"""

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
        digest BLOB NOT NULL UNIQUE,  -- of its whole text
        start INTEGER NOT NULL,  -- the prompt that this one goes on from, or 0
        part INTEGER NOT NULL REFERENCES texts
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
        parks_until REAL,  -- at a table, a usage limit holds back its provider for every seat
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
    CREATE INDEX parking_steps ON steps (run_id, parks_until) WHERE parks_until IS NOT NULL;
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

    -- At the table, a run_id or a task_id is a label unless it has REFERENCES.
    CREATE TABLE claims (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        ticket TEXT NOT NULL,  -- shared by those that were granted together
        resource_id TEXT NOT NULL,
        resource_type TEXT NOT NULL,
        path TEXT NOT NULL,
        symbol TEXT,
        scope TEXT NOT NULL,
        head TEXT NOT NULL,  -- the three keys by which overlaps are found
        tail TEXT NOT NULL,
        depth INTEGER NOT NULL,
        agent_id TEXT NOT NULL,
        session_id TEXT,  -- of the bridge that renews it
        claim_type TEXT NOT NULL,
        status TEXT NOT NULL,
        task_id TEXT,
        run_id TEXT,
        base_hash TEXT,
        rationale TEXT NOT NULL,
        resume_policy TEXT NOT NULL,
        fence INTEGER NOT NULL,
        ttl_seconds REAL NOT NULL,
        created_at REAL NOT NULL,
        expires_at REAL NOT NULL,
        reason TEXT NOT NULL
    ) STRICT;
    CREATE INDEX active_claims_by_head ON claims (claim_type, head) WHERE status = 'active';
    CREATE INDEX active_claims_by_tail ON claims (claim_type, tail) WHERE status = 'active';
    CREATE INDEX active_claims_by_depth ON claims (claim_type, depth, head) WHERE status = 'active';
    CREATE INDEX claims_by_status ON claims (status, expires_at);
    CREATE INDEX claims_by_ticket ON claims (ticket);
    CREATE INDEX claims_by_resource ON claims (resource_id);
    CREATE INDEX claims_by_agent ON claims (agent_id, status);
    CREATE INDEX claims_by_session ON claims (session_id, status) WHERE session_id IS NOT NULL;
    CREATE INDEX claims_by_task ON claims (task_id, status) WHERE task_id IS NOT NULL;

    CREATE TABLE waiters (  -- the line for claims. Who was turned away stays for a day, to be told why
        number INTEGER PRIMARY KEY,
        ticket TEXT NOT NULL UNIQUE,
        petition TEXT NOT NULL,
        until REAL NOT NULL,
        refusal TEXT
    ) STRICT;
    CREATE INDEX the_line ON waiters (number) WHERE refusal IS NULL;

    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        agent_id TEXT NOT NULL,
        run_id TEXT,
        adapter TEXT NOT NULL,
        status TEXT NOT NULL,
        cwd TEXT NOT NULL,
        provider TEXT,
        model TEXT,
        external_session_id TEXT,
        resume_command TEXT,
        resume_pattern TEXT,
        mcp_socket TEXT,
        pid INTEGER,
        stale_after_s REAL NOT NULL,
        registered_at REAL NOT NULL,
        last_seen_at REAL NOT NULL,
        last_event_id INTEGER NOT NULL DEFAULT 0,  -- when it was last seen
        stale_at REAL,  -- NULL once it is stale or has ended
        ended_at REAL
    ) STRICT;
    CREATE INDEX sessions_by_agent ON sessions (agent_id);
    CREATE INDEX living_sessions ON sessions (stale_at) WHERE stale_at IS NOT NULL;

    CREATE TABLE tasks (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        title TEXT NOT NULL,
        body_md TEXT NOT NULL,
        status TEXT NOT NULL,
        priority INTEGER NOT NULL,
        risk TEXT NOT NULL,
        assigned_agent_id TEXT,
        session_id TEXT,  -- of the bridge that took it
        run_id TEXT REFERENCES runs,
        created_at REAL NOT NULL,
        updated_at REAL NOT NULL
    ) STRICT;
    CREATE INDEX tasks_by_status ON tasks (status);
    CREATE INDEX tasks_by_run ON tasks (run_id, status);

    CREATE TABLE task_needs (
        task_id TEXT NOT NULL REFERENCES tasks (id),
        needs TEXT NOT NULL REFERENCES tasks (id),
        PRIMARY KEY (task_id, needs)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE assignments (  -- what a team keeps beside a task
        task_id TEXT PRIMARY KEY REFERENCES tasks (id),
        resources TEXT NOT NULL DEFAULT '[]',
        take INTEGER NOT NULL DEFAULT 0,  -- how often it has been begun afresh
        problem TEXT,  -- for which it was set aside. Empty once a resume has given it another chance
        approval_id TEXT  -- that it waits for
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE turns (
        id INTEGER PRIMARY KEY REFERENCES events,  -- the request's
        run_id TEXT NOT NULL REFERENCES runs,
        agent_id TEXT NOT NULL,
        reason_md TEXT NOT NULL,
        status TEXT NOT NULL,
        updated_at REAL NOT NULL
    ) STRICT;
    CREATE INDEX turns_by_run ON turns (run_id, status);

    CREATE TABLE decisions (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        decision TEXT NOT NULL,
        rationale_md TEXT NOT NULL,
        decided_by TEXT NOT NULL,
        proposal_id TEXT,
        task_id TEXT,
        created_at REAL NOT NULL
    ) STRICT;

    CREATE TABLE memories (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        scope TEXT NOT NULL,
        kind TEXT NOT NULL,
        title TEXT NOT NULL,
        body_md TEXT NOT NULL,
        importance REAL NOT NULL,
        status TEXT NOT NULL,
        stale_reason_md TEXT,
        source_event_id INTEGER REFERENCES events,
        task_id TEXT,
        agent_id TEXT,
        created_at REAL NOT NULL
    ) STRICT;
    CREATE VIRTUAL TABLE memory_words USING fts5 (  -- its rowid is a memory's number
        title, body, content = '', tokenize = 'porter unicode61 remove_diacritics 2'
    );

    CREATE TABLE proposals (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        revision INTEGER NOT NULL,  -- the latest, which alone counts
        task_id TEXT NOT NULL REFERENCES tasks (id),
        run_id TEXT,
        agent_id TEXT NOT NULL,
        session_id TEXT,
        title TEXT NOT NULL,
        summary_md TEXT NOT NULL,
        risk TEXT NOT NULL,
        details TEXT NOT NULL,
        branch TEXT,  -- NULL: it lands in the checkout
        reason_md TEXT,  -- why it was rejected
        created_at REAL NOT NULL
    ) STRICT;
    CREATE INDEX proposals_by_status ON proposals (status);
    CREATE INDEX proposals_by_task ON proposals (task_id);

    CREATE TABLE revisions (
        proposal_id TEXT NOT NULL REFERENCES proposals (id),
        revision INTEGER NOT NULL,
        changes TEXT NOT NULL,  -- each path, with git's ids of its bytes before and after
        secrets TEXT NOT NULL,  -- where it adds any
        created_at REAL NOT NULL,
        patch TEXT NOT NULL,
        PRIMARY KEY (proposal_id, revision)
    ) STRICT;

    CREATE TABLE backing (  -- the claims that an open proposal stands on
        claim_id TEXT NOT NULL REFERENCES claims (id),
        proposal_id TEXT NOT NULL REFERENCES proposals (id),
        PRIMARY KEY (claim_id, proposal_id)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX backing_by_proposal ON backing (proposal_id);

    CREATE TABLE votes (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        proposal_id TEXT NOT NULL,
        revision INTEGER NOT NULL,
        agent_id TEXT NOT NULL,
        session_id TEXT,
        vote TEXT NOT NULL,
        reason_md TEXT NOT NULL,
        confidence REAL,
        created_at REAL NOT NULL,
        FOREIGN KEY (proposal_id, revision) REFERENCES revisions
    ) STRICT;
    CREATE INDEX votes_by_revision ON votes (proposal_id, revision);

    CREATE TABLE security_reviews (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        proposal_id TEXT NOT NULL,
        revision INTEGER NOT NULL,
        agent_id TEXT,
        session_id TEXT,
        verdict TEXT,  -- the reviewer's own; NULL for the scan alone
        status TEXT NOT NULL,
        summary_md TEXT NOT NULL,
        created_at REAL NOT NULL,
        FOREIGN KEY (proposal_id, revision) REFERENCES revisions
    ) STRICT;
    CREATE INDEX security_reviews_by_revision ON security_reviews (proposal_id, revision);

    CREATE TABLE approvals (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        subject TEXT NOT NULL,
        reason_md TEXT NOT NULL,
        proposal_id TEXT,
        revision INTEGER,
        task_id TEXT,
        requested_by TEXT,
        note TEXT NOT NULL DEFAULT '',
        created_at REAL NOT NULL,
        decided_at REAL,
        FOREIGN KEY (proposal_id, revision) REFERENCES revisions
    ) STRICT;
    CREATE INDEX approvals_by_status ON approvals (status);
    CREATE INDEX approvals_by_revision ON approvals (proposal_id, revision);

    CREATE TABLE test_runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        proposal_id TEXT,
        revision INTEGER,
        task_id TEXT,
        run_id TEXT,
        command TEXT,
        is_the_gate INTEGER NOT NULL,  -- it ran the project's own command
        created_at REAL NOT NULL,
        result TEXT NOT NULL,
        FOREIGN KEY (proposal_id, revision) REFERENCES revisions
    ) STRICT;
    CREATE INDEX test_runs_by_revision ON test_runs (proposal_id, revision);

    CREATE TABLE jobs (  -- the merge queue
        number INTEGER PRIMARY KEY,
        status TEXT NOT NULL,
        proposal_id TEXT,
        revision INTEGER,
        test_run_id TEXT REFERENCES test_runs (id),  -- NULL for a landing
        tries INTEGER NOT NULL DEFAULT 0,
        refusal TEXT
    ) STRICT;
    CREATE INDEX jobs_by_status ON jobs (status);
    CREATE INDEX jobs_by_proposal ON jobs (proposal_id);

    CREATE TABLE transactions (  -- written before the files change, so that a crash can be finished
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        proposal_id TEXT NOT NULL UNIQUE REFERENCES proposals (id),
        revision INTEGER NOT NULL,
        task_id TEXT NOT NULL,
        job INTEGER NOT NULL UNIQUE REFERENCES jobs,
        test_run_id TEXT REFERENCES test_runs (id),
        branch TEXT,
        commit_id TEXT,
        changes TEXT NOT NULL,  -- as they were merged onto the target
        undo TEXT,  -- likewise, of its rollback
        notes TEXT NOT NULL,
        created_at REAL NOT NULL
    ) STRICT;
    CREATE INDEX transactions_by_status ON transactions (status);
    """,
    """
    -- For a model call, a hash of each of the user's settings that its prompt was built from, as JSON.
    ALTER TABLE steps ADD COLUMN settings TEXT;
    -- Whether its cost comes from list prices, and the part of the budget that it holds while it is open.
    ALTER TABLE steps ADD COLUMN cost_estimated INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE steps ADD COLUMN share_tokens REAL NOT NULL DEFAULT 0;
    ALTER TABLE steps ADD COLUMN share_cost_usd REAL NOT NULL DEFAULT 0;

    -- The outages that an unattended run is waiting out, as JSON, and the calls that they left unanswered.
    ALTER TABLE runs ADD COLUMN pauses TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE steps ADD COLUMN unanswered INTEGER NOT NULL DEFAULT 0;

    -- The policy and test settings that a table run keeps, as JSON. With NULL, it follows the files.
    ALTER TABLE runs ADD COLUMN gates TEXT;

    -- The code of a stored refusal, beside its message. Older rows get the one that a resumed team acts on.
    ALTER TABLE jobs ADD COLUMN refusal_code TEXT;
    ALTER TABLE waiters ADD COLUMN refusal_code TEXT;
    UPDATE jobs SET refusal_code = 'set_up_failed' WHERE refusal LIKE 'setup_command failed%';

    -- Whether a claim was taken from its holder, who has not been told yet.
    ALTER TABLE claims ADD COLUMN is_unreported_loss INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX unreported_losses ON claims (session_id, agent_id) WHERE is_unreported_loss;

    -- Whether a claim's file system ignores case. The keys by which overlaps are found now always do.
    ALTER TABLE claims ADD COLUMN any_case INTEGER NOT NULL DEFAULT 0;
    UPDATE claims SET head = fold(head), tail = reverse(fold(reverse(tail)))
        WHERE status IN ('active', 'suspended');

    CREATE INDEX active_globs ON claims (status) WHERE status = 'active' AND resource_type = 'glob';

    -- The memory oracle's lessons were stored as if importance ran to 1, and not to 100.
    UPDATE memories SET importance = 50
        WHERE importance = 0.5 AND kind = 'lesson' AND agent_id GLOB 'memory_oracle-*';

    CREATE TABLE follow_ups (  -- what the user has told a run after it stopped
        run_id TEXT NOT NULL REFERENCES runs,
        number INTEGER NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        plan TEXT NOT NULL,  -- as JSON
        status_before TEXT NOT NULL,
        facts_before TEXT NOT NULL,
        created_at REAL NOT NULL,
        PRIMARY KEY (run_id, number)
    ) STRICT;

    ALTER TABLE runs ADD COLUMN roster TEXT NOT NULL DEFAULT '{}';  -- its seats, as JSON
    CREATE TABLE messages (  -- what the user has told a run while it worked
        run_id TEXT NOT NULL REFERENCES runs,
        number INTEGER NOT NULL,
        seat TEXT,  -- NULL for every seat
        text INTEGER NOT NULL REFERENCES texts,
        created_at REAL NOT NULL,
        PRIMARY KEY (run_id, number)
    ) STRICT;
    CREATE TABLE deliveries (
        run_id TEXT NOT NULL,
        number INTEGER NOT NULL,
        reader TEXT NOT NULL,
        name TEXT,  -- with `attempt`, the step whose prompt held it; NULL if a tool's result did
        attempt INTEGER,
        FOREIGN KEY (run_id, number) REFERENCES messages
    ) STRICT;
    CREATE INDEX deliveries_by_message ON deliveries (run_id, number, reader);

    CREATE TABLE pull_requests (
        run_id TEXT PRIMARY KEY REFERENCES runs,
        repository TEXT NOT NULL,
        number INTEGER NOT NULL,
        url TEXT NOT NULL,
        state TEXT NOT NULL,
        head TEXT NOT NULL
    ) STRICT;
    CREATE TABLE pull_request_rounds (  -- each answers some comments, failed checks or a conflict
        run_id TEXT NOT NULL REFERENCES pull_requests,
        number INTEGER NOT NULL,
        feedback TEXT NOT NULL,  -- as JSON
        text TEXT NOT NULL,
        start TEXT NOT NULL,
        merges TEXT,
        all_tests_must_pass INTEGER NOT NULL,
        reply_key TEXT NOT NULL,
        outcome TEXT,
        PRIMARY KEY (run_id, number)
    ) STRICT;

    CREATE TABLE backlog (  -- one row for each time that a writer has labelled an issue
        id INTEGER PRIMARY KEY,
        repository TEXT NOT NULL,
        number INTEGER NOT NULL,
        label TEXT NOT NULL,
        label_event INTEGER NOT NULL,
        title TEXT,  -- with `text`, a stranger's issue as it stood then
        text TEXT,
        run_id TEXT REFERENCES runs,
        seen_at REAL NOT NULL,
        taken_at REAL,
        is_done INTEGER NOT NULL DEFAULT 0,
        UNIQUE (repository, number, label_event)
    ) STRICT;
    CREATE TABLE backlog_reports (  -- the comments for its issue
        entry_id INTEGER NOT NULL REFERENCES backlog,
        subject TEXT NOT NULL,
        text TEXT NOT NULL,
        key TEXT NOT NULL,
        is_posted INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (entry_id, subject)
    ) STRICT;

    ALTER TABLE runs ADD COLUMN pruned_at REAL;  -- see `journal.pruning`
    ALTER TABLE jobs ADD COLUMN batch INTEGER;  -- the first of the jobs that it is tested with

    -- The verdict, all as JSON.
    ALTER TABLE assignments ADD COLUMN plan TEXT;  -- the task as the chair planned it; never changed
    ALTER TABLE assignments ADD COLUMN attention TEXT;  -- what needs a look in a blocked task
    ALTER TABLE revisions ADD COLUMN team_review TEXT;
    ALTER TABLE transactions ADD COLUMN verdict TEXT
    """,
)
