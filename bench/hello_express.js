// A hello route behind the limiter in LIMITER, which counts in REDIS if that is set.

const { LIMITER, REDIS, PORT } = process.env
const app = require('express')()

if (LIMITER === 'ratewell') {
  const { RedisStore } = require('ratewell')
  const store = REDIS ? new RedisStore(REDIS, { timeout: 10 }) : undefined
  app.use(require('ratewell/express').rateLimit('1000000000/hour', { store, onStoreError: 'deny' }))
} else if (LIMITER === 'peer') {
  const { RedisStore } = require('rate-limit-redis')
  const client = REDIS && new (require('ioredis'))(REDIS)
  const store = client ? new RedisStore({ sendCommand: (...words) => client.call(...words) }) : undefined
  app.use(require('express-rate-limit').rateLimit({ limit: 1e9, windowMs: 3_600_000, store }))
}

app.get('/', (_req, res) => res.send('hello'))
app.listen(PORT, '127.0.0.1')
