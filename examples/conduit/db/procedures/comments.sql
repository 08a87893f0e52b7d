-- name: article_id :opt
-- params: slug text
-- returns: id i64
SELECT id FROM articles WHERE slug = :slug;

-- An article's newest comments, or the one with this id.
-- name: comments :many
-- params: slug text, id i64?
-- row: Comment
-- returns: id i64, body text, created_at timestamp, username text, bio text?, image text?, following bool
-- identity: optional
SELECT c.id, body, created_at, username, bio, image,
    EXISTS (SELECT 1 FROM follows WHERE follower_id = :current_user AND followed_id = u.id) AS following
FROM comments c JOIN users u ON u.id = c.author_id
WHERE article_id = (SELECT id FROM articles WHERE slug = :slug) AND (:id IS NULL OR c.id = :id)
ORDER BY c.id DESC LIMIT 500;

-- name: add_comment :opt
-- params: slug text, body text
-- returns: id i64
INSERT INTO comments (article_id, author_id, body, created_at)
SELECT a.id, me.id, :body, :current_timestamp FROM articles a, users me
WHERE a.slug = :slug AND me.id = :current_user
RETURNING id;

-- name: delete_comment :count
-- params: slug text, id i64
DELETE FROM comments
WHERE id = :id AND author_id = :current_user AND article_id = (SELECT id FROM articles WHERE slug = :slug);
