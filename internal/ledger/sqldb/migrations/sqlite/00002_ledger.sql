-- +goose Up

-- This is the first schema that was released. Its number is 2 because that is the version that
-- released gateways have recorded in goose_db_version, and that they look for.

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

-- Sums of the records that arrived in an interval of time. An interval can have several
-- rows, which add up. A record is in one unmerged row, or else in a row of each
-- other width.
CREATE TABLE sums (
    seq    INTEGER PRIMARY KEY,
    width  INTEGER NOT NULL, -- nanoseconds: 15 minutes, an hour or a UTC day; 0 for an unmerged part of 15 minutes
    start  INTEGER NOT NULL, -- Unix nanoseconds
    main   BLOB NOT NULL,    -- the sums of each set of labels
    detail BLOB NOT NULL     -- the same for each tag
);
CREATE INDEX sums_by_slot ON sums (width, start);

CREATE TABLE backends_reporting_hits (
    backend TEXT PRIMARY KEY
) WITHOUT ROWID;

-- The kv tables: what must outlast a restart other than records, such as learned rules.
CREATE TABLE shelves (
    kind TEXT NOT NULL,
    id   TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (kind, id)
) WITHOUT ROWID;
-- An import recognises the ledger, and any copy of it, by this id.
INSERT INTO shelves VALUES ('identity', '', json_quote(hex(randomblob(16))));

-- How the calls that ended in an interval of time were served, in rows as in sums.
CREATE TABLE service (
    seq    INTEGER PRIMARY KEY,
    width  INTEGER NOT NULL, -- nanoseconds: a minute, an hour or a UTC day; 0 for an unmerged part of a minute
    start  INTEGER NOT NULL, -- Unix nanoseconds
    main   BLOB NOT NULL,    -- for each model, class and team: the three names and seven sums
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

-- What covers a period of time: replicas' hours, and what was imported.
CREATE TABLE timelines (
    kind  TEXT NOT NULL,
    until INTEGER NOT NULL, -- Unix nanoseconds, exclusive
    start INTEGER NOT NULL,
    id    TEXT NOT NULL,
    json  TEXT NOT NULL,
    PRIMARY KEY (kind, until, start, id)
) WITHOUT ROWID;

-- The tasks that have a name. A call without one is a task too, and has no row.
-- A name that is used again after a long pause has a row for each use.
CREATE TABLE tasks (
    team      TEXT NOT NULL,
    task      TEXT NOT NULL,
    start     INTEGER NOT NULL, -- the first call's arrival, in Unix nanoseconds
    last_time INTEGER NOT NULL, -- the last call's
    last_id   TEXT NOT NULL,
    json      TEXT NOT NULL,
    PRIMARY KEY (team, task, start)
) WITHOUT ROWID;
CREATE INDEX tasks_by_last_call ON tasks (last_time);

-- Each team's latest outcome for a request. Only that of the record's team counts.
CREATE TABLE request_outcomes (
    request_id TEXT NOT NULL,
    team       TEXT NOT NULL,
    time       INTEGER NOT NULL, -- when it was reported
    waiting    BOOLEAN NOT NULL, -- for its record
    json       TEXT NOT NULL,
    PRIMARY KEY (request_id, team)
) WITHOUT ROWID;
CREATE INDEX waiting_outcomes ON request_outcomes (request_id, time) WHERE waiting;

-- Every outcome that names a task, since its time says which use of the name it is for.
CREATE TABLE task_outcomes (
    team TEXT NOT NULL,
    task TEXT NOT NULL,
    time INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (team, task, time, json)
) WITHOUT ROWID;
CREATE INDEX task_outcomes_by_time ON task_outcomes (time);
