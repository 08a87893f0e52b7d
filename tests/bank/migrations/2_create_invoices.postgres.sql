CREATE TABLE invoices (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer BIGINT NOT NULL,
    note TEXT,
    FOREIGN KEY (customer) REFERENCES customers (id)
);

CREATE TABLE invoice_lines (
    invoice BIGINT NOT NULL,
    sku VARCHAR(20) NOT NULL,
    quantity INTEGER NOT NULL,
    price NUMERIC(10, 2) NOT NULL,
    FOREIGN KEY (invoice) REFERENCES invoices (id),
    CONSTRAINT some_quantity CHECK (quantity > 0)
);

CREATE TABLE samples (
    id BIGINT PRIMARY KEY,
    small INTEGER,
    large BIGINT,
    ratio DOUBLE PRECISION,
    flag BOOLEAN,
    words TEXT,
    octets BYTEA,
    instant TIMESTAMPTZ,
    birthday DATE,
    token UUID,
    amount NUMERIC(28, 8),
    document JSONB
);
