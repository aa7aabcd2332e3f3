ratewell: { trusted_proxies: [127.0.0.1] }
rate_limit: { enable: true, algorithm: fixed-window, limit: 3, window: 1h }
routes:
  - path: /login
    rate_limit: { enable: true, limit: 1 }
  - path: /twin
    rate_limit: { enable: true, limit: 1 }
  - path: /café
    rate_limit: { enable: true, limit: 1 }
  - path: /open
    rate_limit: { exempt: true }
  - path: /json
    rate_limit: { enable: true, limit: 1, message: '{"error": "천천히"}', headers: { X-Help: see the docs } }
  - path: /keys
    rate_limit:
      - { enable: true, limit: 1, key_type: apikey }
      - { enable: true, limit: 3 }
  - path: /write
    methods: [POST]
    cost: 4
    rate_limit: { enable: true, limit: 10 }
  - path: /guess
    rate_limit: { enable: true, limit: 2, count: failures, success: [200], block_for: 2h }
  - path: /smooth
    rate_limit: { enable: true, algorithm: leaky-bucket, limit: 10, window: 2, max_delay: 0.5 }
  - path: /shadow
    rate_limit: { enable: true, limit: 1, shadow: true }
  - path: /office
    rate_limit: { enable: true, limit: 1, exempt_networks: [203.0.113.0/24] }
  - { path: /admin, rate_limit: { exempt: true } }
  - { path: "/users/{id}/posts", rate_limit: 1/hour }
  - { path: "/teams/:id/posts", rate_limit: 1/hour }
  - { path: "/orders/<int:id>/lines", rate_limit: 1/hour }
  - { path: "/files/*", rate_limit: 1/hour }
  - { path: /remove, methods: [DELETE], rate_limit: 1/hour }
  - { path: /everybody, rate_limit: { enable: true, limit: 2, key_type: global } }
  - { path: /by-apikey, rate_limit: { enable: true, limit: 2, key_type: apikey } }
  - { path: /by-user, rate_limit: { enable: true, limit: 2, key_type: user } }
  - { path: /by-clientid, rate_limit: { enable: true, limit: 2, key_type: clientid } }
  - { path: /by-header, rate_limit: { enable: true, limit: 2, key_type: header, key_header: X-Tenant } }
  - { path: /unlock, rate_limit: { enable: true, limit: 2, count: failures, success: [2xx, 300-303] } }
  - { path: /tokens, cost: 10, rate_limit: { enable: true, name: tokens, limit: 100 } }
  - { path: /slots, rate_limit: { enable: true, name: slots, algorithm: concurrent, limit: 2 } }
