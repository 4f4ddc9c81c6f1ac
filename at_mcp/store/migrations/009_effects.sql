-- What each write did, so that it can be undone. `shelf` says whose room a row takes.
CREATE TABLE new_activity (
    did TEXT NOT NULL,
    number INTEGER NOT NULL,
    at TEXT NOT NULL,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    outcome TEXT NOT NULL,
    subject TEXT,
    text TEXT,
    label TEXT,
    target TEXT,
    kind TEXT,
    public INTEGER NOT NULL DEFAULT 0,
    effects TEXT NOT NULL DEFAULT '[]',
    times INTEGER NOT NULL DEFAULT 1,
    undone_at TEXT,
    shelf TEXT NOT NULL,
    size INTEGER NOT NULL,
    UNIQUE (did, number)
);

INSERT INTO new_activity
    (did, number, at, caller, tool, outcome, subject, text, kind, public, shelf, size)
SELECT did, number, at, caller, tool, outcome, subject, text, kind, text NOTNULL,
    CASE
        WHEN kind NOTNULL THEN 'writes'
        WHEN outcome IN ('ok', 'unchanged') THEN 'routine'
        ELSE 'refusals'
    END,
    500 + length(CAST(coalesce(subject, '') || coalesce(text, '') AS BLOB))
FROM (
    SELECT *, CASE
        WHEN outcome NOT IN ('ok', 'write_outcome_unknown', 'partially_written') THEN NULL
        WHEN tool IN ('ack_inbox', 'update_seen') THEN NULL
        WHEN tool IN ('post', 'reply', 'post_thread') THEN 'posts'
        WHEN tool IN ('like', 'repost', 'follow') THEN tool || 's'
        WHEN tool LIKE 'delete%' OR tool IN ('unlike', 'unrepost', 'unfollow') THEN 'deletes'
        ELSE 'other'
    END AS kind FROM activity
);

DROP TABLE activity;
ALTER TABLE new_activity RENAME TO activity;
CREATE INDEX activity_by_time ON activity (at);
CREATE INDEX activity_by_shelf ON activity (did, shelf, number);
CREATE INDEX activity_by_subject ON activity (did, subject);
CREATE INDEX activity_in_public ON activity (did, number) WHERE public;

-- The bytes on each shelf, and the last number given, which outlives its row.
CREATE TABLE activity_shelves (
    did TEXT NOT NULL,
    shelf TEXT NOT NULL,
    size INTEGER NOT NULL,
    last INTEGER NOT NULL,
    PRIMARY KEY (did, shelf)
) WITHOUT ROWID;
INSERT INTO activity_shelves
SELECT did, shelf, sum(size), max(number) FROM activity GROUP BY did, shelf;

CREATE TRIGGER activity_added AFTER INSERT ON activity BEGIN
    INSERT INTO activity_shelves VALUES (new.did, new.shelf, new.size, new.number)
    ON CONFLICT DO UPDATE SET size = size + new.size, last = max(last, new.number);
END;
CREATE TRIGGER activity_removed AFTER DELETE ON activity BEGIN
    UPDATE activity_shelves SET size = size - old.size WHERE did = old.did AND shelf = old.shelf;
END
