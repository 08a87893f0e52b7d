-- name: create_invoice :one
-- params: customer i64, note text?, lines Line[]
-- returns: id i64
INSERT INTO invoices (customer, note) VALUES (:customer, :note);
-- let: id i64
SELECT last_insert_id() AS id;
-- each: lines
INSERT INTO invoice_lines (invoice, sku, quantity, price)
VALUES (:id, :lines.sku, :lines.quantity, :lines.price);
SELECT :id AS id;
