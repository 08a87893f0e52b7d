-- A build for the earlier one cannot call this.

-- name: headcount :one
-- returns: reachable i64
SELECT count(email) AS reachable FROM customers;
