CREATE TABLE invoices (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    customer BIGINT NOT NULL,
    note TEXT,
    FOREIGN KEY (customer) REFERENCES customers (id)
);

CREATE TABLE invoice_lines (
    invoice BIGINT NOT NULL,
    sku VARCHAR(20) NOT NULL,
    quantity INTEGER NOT NULL,
    price DECIMAL(10, 2) NOT NULL,
    FOREIGN KEY (invoice) REFERENCES invoices (id),
    CONSTRAINT some_quantity CHECK (quantity > 0)
);

CREATE TABLE samples (
    id BIGINT PRIMARY KEY,
    small INTEGER,
    large BIGINT,
    ratio DOUBLE,
    flag BOOLEAN,
    words TEXT,
    octets BLOB,
    instant DATETIME(6),
    birthday DATE,
    token CHAR(36),
    amount DECIMAL(28, 8),
    document JSON
);
