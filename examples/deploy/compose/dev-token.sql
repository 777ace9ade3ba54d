-- Leaves exactly one token of this name, owned by the oldest installation admin.
-- Prints "token created", or nothing if there is no owner yet.
SET client_min_messages = error;

CREATE TEMPORARY TABLE first_admin AS
SELECT users.id
FROM users
JOIN accounts ON accounts.id = users.account_id
WHERE users.type = 'human'
  AND users.deleted_at IS NULL
  AND accounts.installation_admin
  AND accounts.blocked_at IS NULL
  AND accounts.deleted_at IS NULL
ORDER BY users.created_at
LIMIT 1;

DELETE FROM user_api_tokens
WHERE name = 'Local Fleet Manager' AND EXISTS (SELECT FROM first_admin);

INSERT INTO user_api_tokens (id, user_id, name, token_hash, created_at)
SELECT gen_random_uuid(), id, 'Local Fleet Manager', :'hash', now()
FROM first_admin
RETURNING 'token created';
