CREATE TABLE pauses (did TEXT PRIMARY KEY, since REAL NOT NULL) WITHOUT ROWID;

-- An account's posts of the last day in threads that it shares with others. `root` is that of the
-- post's own thread, or of one that it quotes; `origin` is where that root's chain of quotes began.
CREATE TABLE thread_posts (
    did TEXT NOT NULL,
    origin TEXT NOT NULL,
    uri TEXT NOT NULL,
    root TEXT NOT NULL,
    at REAL NOT NULL,
    UNIQUE (did, origin, uri)
);
CREATE INDEX thread_posts_by_age ON thread_posts (at);
