-- name: article :opt
-- params: slug text
-- row: Article
-- returns: slug text, title text, description text, body text?, tags json, favorites i64
-- returns: created_at timestamp, updated_at timestamp, username text, bio text?, image text?
-- returns: favorited bool, following bool
-- identity: optional
SELECT slug, title, description, body, tags, favorites, created_at, updated_at, username, bio, image,
    EXISTS (SELECT 1 FROM favorites WHERE user_id = :current_user AND article_id = a.id) AS favorited,
    EXISTS (SELECT 1 FROM follows WHERE follower_id = :current_user AND followed_id = author_id) AS following
FROM public_articles a WHERE slug = :slug;

-- The page's ids are chosen first, so that nothing is worked out for the rows that it skips.
-- name: articles :many
-- params: tag text?, author text?, favorited text?, limit i64, offset i64
-- row: Article
-- identity: optional
SELECT slug, title, description, NULL AS body, tags, favorites, created_at, updated_at, username, bio, image,
    EXISTS (SELECT 1 FROM favorites WHERE user_id = :current_user AND article_id = a.id) AS favorited,
    EXISTS (SELECT 1 FROM follows WHERE follower_id = :current_user AND followed_id = author_id) AS following
FROM public_articles a
WHERE id IN (
    SELECT id FROM articles
    WHERE (:tag IS NULL OR id IN (SELECT article_id FROM tags WHERE name = :tag))
      AND (:author IS NULL OR author_id = (SELECT id FROM users WHERE username = :author))
      AND (:favorited IS NULL OR id IN (
          SELECT article_id FROM favorites JOIN users ON id = user_id WHERE username = :favorited))
    ORDER BY id DESC LIMIT :limit OFFSET :offset
)
ORDER BY id DESC;

-- name: count_articles :one
-- params: tag text?, author text?, favorited text?
-- returns: total i64
SELECT count(*) AS total FROM articles
WHERE (:tag IS NULL OR id IN (SELECT article_id FROM tags WHERE name = :tag))
  AND (:author IS NULL OR author_id = (SELECT id FROM users WHERE username = :author))
  AND (:favorited IS NULL OR id IN (
      SELECT article_id FROM favorites JOIN users ON id = user_id WHERE username = :favorited));

-- name: feed :many
-- params: limit i64, offset i64
-- row: Article
SELECT slug, title, description, NULL AS body, tags, favorites, created_at, updated_at, username, bio, image,
    EXISTS (SELECT 1 FROM favorites WHERE user_id = :current_user AND article_id = a.id) AS favorited,
    TRUE AS following
FROM public_articles a
WHERE id IN (
    SELECT id FROM articles JOIN follows ON followed_id = author_id WHERE follower_id = :current_user
    ORDER BY id DESC LIMIT :limit OFFSET :offset
)
ORDER BY id DESC;

-- name: count_feed :one
-- returns: total i64
SELECT count(*) AS total FROM articles JOIN follows ON followed_id = author_id WHERE follower_id = :current_user;

-- Anyone can ask, so the work must not grow with the table.
-- name: tags :many
-- returns: name text
SELECT name FROM (SELECT name, article_id FROM tags ORDER BY id DESC LIMIT 2000) AS newest
GROUP BY name ORDER BY max(article_id) DESC, name LIMIT 100;

-- name: create_article :count
-- params: slug text, title text, description text, body text, tags text[]
INSERT INTO articles (author_id, slug, title, description, body, created_at, updated_at)
VALUES (:current_user, :slug, :title, :description, :body, :current_timestamp, :current_timestamp);
-- each: tags
INSERT INTO tags (article_id, name)
SELECT id, :tags FROM articles WHERE slug = :slug AND author_id = :current_user
ON CONFLICT DO NOTHING;

-- NULL keeps a value. For another user's article, no statement finds a row.
-- name: update_article :count
-- params: slug text, title text?, description text?, body text?, replaces_tags bool, tags text[]
DELETE FROM tags
WHERE :replaces_tags AND article_id = (SELECT id FROM articles WHERE slug = :slug AND author_id = :current_user);
-- each: tags
INSERT INTO tags (article_id, name)
SELECT id, :tags FROM articles WHERE slug = :slug AND author_id = :current_user
ON CONFLICT DO NOTHING;
UPDATE articles SET
    title = coalesce(:title, title),
    description = coalesce(:description, description),
    body = coalesce(:body, body),
    updated_at = :current_timestamp
WHERE slug = :slug AND author_id = :current_user;

-- name: delete_article :count
-- params: slug text
DELETE FROM articles WHERE slug = :slug AND author_id = :current_user;

-- name: favorite :count
-- params: slug text
INSERT INTO favorites (article_id, user_id)
SELECT a.id, me.id FROM articles a, users me WHERE a.slug = :slug AND me.id = :current_user
ON CONFLICT DO NOTHING;

-- name: unfavorite :count
-- params: slug text
DELETE FROM favorites WHERE user_id = :current_user AND article_id = (SELECT id FROM articles WHERE slug = :slug);
