CREATE TABLE users (
    id BIGINT PRIMARY KEY,
    org BIGINT NOT NULL,
    role TEXT,
    hash TEXT NOT NULL,
    tokens_valid_from TIMESTAMPTZ NOT NULL
);
CREATE TABLE signed_out (token UUID PRIMARY KEY, issued_at TIMESTAMPTZ NOT NULL);
