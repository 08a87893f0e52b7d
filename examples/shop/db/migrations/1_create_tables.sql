CREATE TABLE products (
    name TEXT PRIMARY KEY,
    cents INTEGER NOT NULL
) STRICT;
INSERT INTO products (name, cents) VALUES ('teapot', 2400), ('cup', 650);

CREATE TABLE orders (
    -- A random UUID, so only the customer can ask about the order.
    id TEXT PRIMARY KEY,
    product TEXT NOT NULL REFERENCES products,
    cents INTEGER NOT NULL,
    email TEXT NOT NULL,
    note TEXT NOT NULL,
    placed_at TEXT NOT NULL,
    paid_at TEXT
) STRICT;

-- Each row is a job: send this order's receipt.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    order_id TEXT NOT NULL UNIQUE REFERENCES orders,
    state TEXT NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'sent', 'failed')),
    attempts INTEGER NOT NULL DEFAULT 0,
    -- No worker takes it before this. Both a lease and a retry put it off.
    due_at TEXT NOT NULL
) STRICT;
CREATE INDEX queued_jobs ON outbox (due_at) WHERE state = 'queued';
