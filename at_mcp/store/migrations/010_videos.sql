-- A video on its way to the account's PDS. `id` derives from the file's bytes, and `path` is as the
-- caller gave it. `upload_id` and `processing_id` are the video service's names for the two halves.
CREATE TABLE video_jobs (
    did TEXT NOT NULL,
    id TEXT NOT NULL,
    path TEXT NOT NULL,
    started_at REAL NOT NULL,
    state TEXT NOT NULL,
    size INTEGER NOT NULL,
    mime_type TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    gif INTEGER NOT NULL,
    upload_id TEXT,
    processing_id TEXT,
    error TEXT,
    blob TEXT,
    PRIMARY KEY (did, id)
) WITHOUT ROWID;
