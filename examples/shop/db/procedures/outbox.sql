-- Takes the job that has been due longest. It stays queued, so if its worker dies, it is due again
-- when the lease ends. On PostgreSQL, end the subquery with FOR UPDATE SKIP LOCKED.
-- name: lease_job :opt
-- params: until timestamp
-- returns: id i64, order_id uuid, attempts i32
UPDATE outbox SET attempts = attempts + 1, due_at = :until
WHERE id = (SELECT id FROM outbox WHERE state = 'queued' AND due_at <= :current_timestamp ORDER BY due_at LIMIT 1)
RETURNING id, order_id, attempts;

-- name: finish_job :count
-- params: id i64
UPDATE outbox SET state = 'sent' WHERE id = :id;

-- The count of attempts names the lease, so a worker that has lost the job cannot disturb the next.
-- name: postpone_job :count
-- params: id i64, attempts i32, until timestamp
UPDATE outbox SET due_at = :until WHERE id = :id AND attempts = :attempts;

-- name: give_up_job :count
-- params: id i64, attempts i32
UPDATE outbox SET state = 'failed' WHERE id = :id AND attempts = :attempts AND state = 'queued';
