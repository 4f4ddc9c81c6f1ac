-- Nothing that the service files before a lane's floor is collected. How far a lane first looked
-- back was not recorded, so its floor is where its next sweep would have stopped.
ALTER TABLE lanes RENAME COLUMN checkpoint TO floor;
UPDATE lanes SET floor = floor - 300;

-- The account's name when it last ran, by which its events are found once it is removed.
ALTER TABLE lanes ADD COLUMN name TEXT;

-- The search for backdated posts: when the last whole pass began, and the pass under way.
ALTER TABLE lanes ADD COLUMN rechecked_at REAL;
ALTER TABLE lanes ADD COLUMN recheck_began REAL;
ALTER TABLE lanes ADD COLUMN recheck_cursor TEXT;
ALTER TABLE lanes ADD COLUMN sweeps INTEGER NOT NULL DEFAULT 0;
UPDATE lanes SET rechecked_at = floor;

-- A polled lane has the queue 'all' or, as an inbox, the queues 'posts' and 'reactions'.
CREATE TABLE queues (
    did TEXT NOT NULL REFERENCES lanes,
    name TEXT NOT NULL,
    -- Notifications up to this time have been accepted, or are in the backlog.
    checkpoint REAL NOT NULL,
    overlapped_at REAL NOT NULL,
    -- Not 0 once it has fallen behind: the room that its next event needs.
    wanted_bytes INTEGER NOT NULL,
    PRIMARY KEY (did, name)
) WITHOUT ROWID;
INSERT INTO queues
SELECT did, column1, floor, floor, wanted_bytes
FROM lanes JOIN (VALUES ('all', 0), ('posts', 1), ('reactions', 1)) ON column2 = inbox_open
WHERE floor NOTNULL;
-- lanes.wanted_bytes stays, unused: only SQLite 3.35 and later can drop a column.

-- Stretches of notifications that wait upstream. A queue's last row is its oldest stretch.
CREATE TABLE backlog (
    place INTEGER PRIMARY KEY,
    did TEXT NOT NULL,
    queue TEXT NOT NULL,
    since REAL NOT NULL,
    cursor TEXT,
    FOREIGN KEY (did, queue) REFERENCES queues
);
CREATE INDEX backlog_in_order ON backlog (did, queue, place);

-- Where the stream left a full lane behind, and the last event that it passed over.
CREATE TABLE stream_backlog (
    did TEXT PRIMARY KEY REFERENCES lanes,
    url TEXT NOT NULL,
    cursor INTEGER NOT NULL,
    time_us INTEGER NOT NULL,
    until_us INTEGER NOT NULL,
    until_cursor INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE pending_kinds (
    did TEXT NOT NULL,
    kind TEXT NOT NULL,
    pending INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (did, kind)
) WITHOUT ROWID;
INSERT INTO pending_kinds
SELECT did, kind, count(*), sum(length(body)) FROM events WHERE NOT set_aside GROUP BY did, kind;
CREATE INDEX events_by_kind ON events (did, kind, set_aside, place);

CREATE TRIGGER kind_added AFTER INSERT ON events BEGIN
    INSERT INTO pending_kinds VALUES (new.did, new.kind, 1, length(new.body))
    ON CONFLICT (did, kind) DO UPDATE SET pending = pending + 1, bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER kind_left AFTER DELETE ON events WHEN NOT old.set_aside BEGIN
    UPDATE pending_kinds SET pending = pending - 1, bytes = bytes - length(old.body)
    WHERE did = old.did AND kind = old.kind;
END;

CREATE TRIGGER kind_set_aside AFTER UPDATE OF set_aside ON events BEGIN
    UPDATE pending_kinds SET pending = pending - 1, bytes = bytes - length(old.body)
    WHERE did = old.did AND kind = old.kind;
END
