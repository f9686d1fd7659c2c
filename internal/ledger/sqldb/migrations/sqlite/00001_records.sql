-- +goose Up

-- A record is kept whole as its JSON, so a new field needs no migration. The
-- other columns are only what queries select by: each costs every request.
CREATE TABLE records (
    seq         INTEGER PRIMARY KEY, -- order of entry
    id          TEXT NOT NULL UNIQUE,
    time        INTEGER NOT NULL,    -- arrival, in Unix nanoseconds
    team        TEXT NOT NULL,
    model       TEXT NOT NULL,
    response_id TEXT,
    json        TEXT NOT NULL
);
CREATE INDEX records_by_time ON records (time);
CREATE INDEX records_by_response_id ON records (response_id) WHERE response_id IS NOT NULL;

-- Sums of the records that arrived in a slot of time. A slot can have several
-- rows, which add up. A record is in one loose row, or else in a row of each
-- other width.
CREATE TABLE sums (
    seq    INTEGER PRIMARY KEY,
    width  INTEGER NOT NULL, -- nanoseconds: 15 minutes, an hour or a UTC day; 0 for a loose part of 15 minutes
    start  INTEGER NOT NULL, -- Unix nanoseconds
    main   BLOB NOT NULL,    -- the sums of each set of labels
    detail BLOB NOT NULL     -- the same for each tag
);
CREATE INDEX sums_by_slot ON sums (width, start);

CREATE TABLE backends_reporting_hits (
    backend TEXT PRIMARY KEY
) WITHOUT ROWID;

-- What must outlast a restart other than records, such as learned rules.
CREATE TABLE shelves (
    kind TEXT NOT NULL,
    id   TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (kind, id)
) WITHOUT ROWID;
-- By this an import knows the ledger, and any copy of it, again.
INSERT INTO shelves VALUES ('identity', '', json_quote(hex(randomblob(16))));

-- How the calls that ended in a slot of time were served, in rows as in sums.
CREATE TABLE service (
    seq    INTEGER PRIMARY KEY,
    width  INTEGER NOT NULL, -- nanoseconds: a minute, an hour or a UTC day; 0 for a loose part of a minute
    start  INTEGER NOT NULL, -- Unix nanoseconds
    main   BLOB NOT NULL,    -- for each class and team: both names and seven sums
    detail BLOB NOT NULL     -- for the same, in that order: four DDSketches
);
CREATE INDEX service_by_slot ON service (width, start);

-- Who changed what, when and why. As in records, the JSON is the whole entry.
CREATE TABLE audit (
    time  INTEGER NOT NULL, -- Unix nanoseconds
    id    TEXT NOT NULL,
    kind  TEXT NOT NULL,
    actor TEXT NOT NULL,
    model TEXT NOT NULL,
    team  TEXT NOT NULL,
    class TEXT NOT NULL,
    json  TEXT NOT NULL,
    PRIMARY KEY (time, id)
) WITHOUT ROWID;

-- What covers a stretch of time: replicas' hours, and what was imported.
CREATE TABLE timelines (
    kind  TEXT NOT NULL,
    until INTEGER NOT NULL, -- Unix nanoseconds, exclusive
    start INTEGER NOT NULL,
    id    TEXT NOT NULL,
    json  TEXT NOT NULL,
    PRIMARY KEY (kind, until, start, id)
) WITHOUT ROWID;
