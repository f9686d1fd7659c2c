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

-- Sums of the records that arrived in each quarter of an hour. Money is in
-- units of 10^-9 dollar.
CREATE TABLE sums (
    start               INTEGER NOT NULL, -- Unix nanoseconds
    team                TEXT NOT NULL,
    model               TEXT NOT NULL,
    backend             TEXT NOT NULL,
    key                 TEXT NOT NULL,
    class               TEXT NOT NULL,
    endpoint            TEXT NOT NULL,
    org                 TEXT NOT NULL,
    product             TEXT NOT NULL,
    template            TEXT NOT NULL,
    holdout             TEXT NOT NULL,
    cause               TEXT NOT NULL,
    line                TEXT NOT NULL,
    requests            INTEGER NOT NULL,
    answers             INTEGER NOT NULL,
    unpriced_requests   INTEGER NOT NULL,
    prompt_tokens       INTEGER NOT NULL,
    known_prompt_tokens INTEGER NOT NULL, -- of requests whose cache use is known
    cached_tokens       INTEGER NOT NULL,
    lost_tokens         INTEGER NOT NULL,
    output_tokens       INTEGER NOT NULL,
    cost                INTEGER NOT NULL,
    saved               INTEGER NOT NULL,
    lost                INTEGER NOT NULL,
    first_tokens        INTEGER NOT NULL, -- requests that have a TTFT
    ttft_micros         INTEGER NOT NULL,
    PRIMARY KEY (start, team, model, backend, cause, key, class, endpoint, org, product, template, holdout, line)
) WITHOUT ROWID;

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

-- How the calls that ended in a slot of time were served. A slot can have
-- several rows, which add up. A call is in one loose row, or else in a row of
-- each other width.
CREATE TABLE service (
    seq    INTEGER PRIMARY KEY,
    width  INTEGER NOT NULL, -- nanoseconds: a minute, an hour or a UTC day; 0 for a loose part of a minute
    start  INTEGER NOT NULL, -- Unix nanoseconds
    counts BLOB NOT NULL,    -- for each class and team: both names and seven sums
    times  BLOB NOT NULL     -- for the same, in that order: four DDSketches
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
