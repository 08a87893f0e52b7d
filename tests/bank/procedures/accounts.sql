-- name: transfer :count
-- params: ticket i64, payer i64, payee i64, cents i64
-- expect: one
UPDATE accounts SET balance = balance - :cents WHERE id = :payer;
-- expect: one
UPDATE accounts SET balance = balance + :cents WHERE id = :payee;
INSERT INTO transfers (ticket, payer, payee, cents) VALUES (:ticket, :payer, :payee, :cents);

-- name: balance :one
-- params: id i64
-- returns: balance i64
SELECT balance FROM accounts WHERE id = :id;

-- name: set_balance :count
-- params: id i64, balance i64
UPDATE accounts SET balance = :balance WHERE id = :id;

-- name: record_transfer :count
-- params: ticket i64, payer i64, payee i64, cents i64
INSERT INTO transfers (ticket, payer, payee, cents) VALUES (:ticket, :payer, :payee, :cents);

-- name: total :one
-- returns: cents i64
SELECT sum(balance) AS cents FROM accounts;

-- name: balances :many
-- returns: balance i64
SELECT balance FROM accounts ORDER BY id;

-- name: transfers :many
-- returns: ticket i64, payer i64, payee i64, cents i64
SELECT ticket, payer, payee, cents FROM transfers;

-- name: endless :one
-- returns: n i64
SELECT count(*) AS n
FROM accounts a, accounts b, accounts c, accounts d, accounts e, accounts f, accounts g, accounts h
WHERE a.id + b.id + c.id + d.id + e.id + f.id + g.id + h.id < 0;
