-- name: create_invoice :one
-- params: customer i64, note text?, lines Line[]
-- record: Line = sku text, quantity i32, price decimal
-- returns: id i64
-- let: id i64
INSERT INTO invoices (customer, note) VALUES (:customer, :note) RETURNING id;
-- each: lines
INSERT INTO invoice_lines (invoice, sku, quantity, price)
VALUES (:id, :lines.sku, :lines.quantity, :lines.price);
SELECT :id AS id;

-- name: invoices :many
-- returns: id i64, note text?
SELECT id, note FROM invoices ORDER BY id;

-- name: invoice_lines :many
-- params: invoices i64[], most i64
-- returns: sku text, quantity i32, price decimal
-- order: sku = sku
-- order: largest = quantity DESC, sku
SELECT sku, quantity, price FROM invoice_lines WHERE invoice IN (:invoices) ORDER BY :order LIMIT :most;
