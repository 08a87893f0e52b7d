CREATE TABLE invoices (
    id INTEGER PRIMARY KEY,
    customer BIGINT NOT NULL,
    note TEXT,
    FOREIGN KEY (customer) REFERENCES customers (id)
);

CREATE TABLE invoice_lines (
    invoice BIGINT NOT NULL,
    sku VARCHAR(20) NOT NULL,
    quantity INTEGER NOT NULL,
    price TEXT NOT NULL,
    FOREIGN KEY (invoice) REFERENCES invoices (id),
    CONSTRAINT some_quantity CHECK (quantity > 0)
);

CREATE TABLE samples (
    id BIGINT PRIMARY KEY,
    small INTEGER,
    large INTEGER,
    ratio REAL,
    flag INTEGER,
    words TEXT,
    octets BLOB,
    instant TEXT,
    birthday TEXT,
    token TEXT,
    amount TEXT,
    document TEXT
);
