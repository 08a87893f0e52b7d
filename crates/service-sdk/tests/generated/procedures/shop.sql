-- name: echo :one
-- params: small i32, at timestamp, day date, id uuid, price decimal, extra json?
-- returns: small i32, at timestamp, day date, id uuid, price decimal, extra json?
SELECT :small AS small, :at AS at, :day AS day, :id AS id, :price AS price, :extra AS extra;

-- name: add_lines :count
-- params: invoice i64, lines Line[]
-- record: Line = sku text, type i32?, price decimal
-- each: lines
INSERT INTO lines VALUES (:invoice, :lines.sku, :lines.type, :lines.price);

-- name: drop_lines :count
-- params: item Line[]
-- each: item
DELETE FROM lines WHERE sku = :item.sku;

-- name: tag :count
-- params: values text[]
DELETE FROM tags WHERE name IN (:values);

-- name: search :many
-- params: tags text[], ids i64[]
-- returns: id i64
-- order: newest_first = id DESC
-- order: self = id
SELECT id FROM notes WHERE tag IN (:tags) AND id NOT IN (:ids) ORDER BY :order;

-- name: lists :count
-- params: notes text?[], keys bytes[], documents json[]
-- each: notes
DELETE FROM t WHERE note = :notes AND a IN (:keys) AND b IN (:documents);

-- name: never_called :count
-- params: a i64, b i64, c i64
DELETE FROM t WHERE :a + :b = :c;
