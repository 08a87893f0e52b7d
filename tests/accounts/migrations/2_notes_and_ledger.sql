CREATE TABLE notes (
    title VARCHAR(100) PRIMARY KEY,
    owner BIGINT NOT NULL,
    org BIGINT NOT NULL,
    is_public BOOLEAN NOT NULL
);
CREATE TABLE balances (id BIGINT PRIMARY KEY, cents BIGINT NOT NULL);
CREATE TABLE transfers (id BIGINT PRIMARY KEY);
INSERT INTO balances (id, cents) VALUES (1, 0), (2, 0);
