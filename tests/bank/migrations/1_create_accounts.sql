CREATE TABLE accounts (
    id BIGINT PRIMARY KEY,
    balance BIGINT NOT NULL,
    CONSTRAINT no_overdraft CHECK (balance >= 0)
);

INSERT INTO accounts (id, balance) VALUES
    (0, 1000), (1, 1000), (2, 1000), (3, 1000), (4, 1000),
    (5, 1000), (6, 1000), (7, 1000), (8, 1000), (9, 1000),
    (10, 1000), (11, 1000), (12, 1000), (13, 1000), (14, 1000),
    (15, 1000), (16, 1000), (17, 1000), (18, 1000), (19, 1000);

-- A ticket is not unique, so that a transfer that is applied twice shows.
CREATE TABLE transfers (
    ticket BIGINT NOT NULL,
    payer BIGINT NOT NULL,
    payee BIGINT NOT NULL,
    cents BIGINT NOT NULL
);

CREATE TABLE customers (
    id BIGINT PRIMARY KEY,
    name VARCHAR(100) NOT NULL
);
