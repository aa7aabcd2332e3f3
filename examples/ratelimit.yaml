# yaml-language-server: $schema=../docs/config.schema.json

# To count in Redis, and so across hosts:
# cache:
#   url: redis://127.0.0.1:6379

rate_limit:
  enable: true
  algorithm: token-bucket
  limit: 100
  window: 1m

routes:
  - name: search
    path: /search
    rate_limit:
      enable: true
      algorithm: fixed-window
      limit: 3
      message: '{"error": "Three searches a minute, please."}'

  - path: /health
    rate_limit:
      exempt: true
