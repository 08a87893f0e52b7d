-- The price is the shop's, whatever the caller says. There is no row for an unknown product.
-- name: place_order :opt
-- params: id uuid, product text, email text, note text
-- returns: cents i64
INSERT INTO orders (id, product, cents, email, note, placed_at)
SELECT :id, name, cents, :email, :note, :current_timestamp FROM products WHERE name = :product
RETURNING cents;

-- name: order_status :opt
-- params: id uuid
-- returns: paid bool, receipt text?
SELECT orders.paid_at IS NOT NULL AS paid, outbox.state AS receipt
FROM orders LEFT JOIN outbox ON outbox.order_id = orders.id
WHERE orders.id = :id;

-- A procedure is one transaction, so there is a job if and only if the order is paid.
-- A second call for the same order changes nothing.
-- name: record_payment :count
-- params: id uuid, cents i64
INSERT INTO outbox (order_id, due_at)
SELECT id, :current_timestamp FROM orders WHERE id = :id AND paid_at IS NULL;
-- expect: one
UPDATE orders SET paid_at = coalesce(paid_at, :current_timestamp) WHERE id = :id AND cents = :cents;

-- name: receipt :opt
-- params: id uuid
-- returns: product text, cents i64, email text, note text
SELECT product, cents, email, note FROM orders WHERE id = :id AND paid_at IS NOT NULL;

-- name: delete_unpaid_orders :count
-- params: before timestamp
DELETE FROM orders WHERE paid_at IS NULL AND placed_at < :before;
