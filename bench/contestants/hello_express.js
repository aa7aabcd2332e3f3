// A hello route behind the limiter in LIMITER, set up as SETUP says. It counts in REDIS if that is set.

const { LIMITER, SETUP, REDIS, PORT } = process.env
const LIMIT = 1e9
const app = require('express')()
const key = (req) => req.get('x-customer')

function ratewell() {
  const { Policy, RedisStore } = require('ratewell')
  const { rateLimit } = require('ratewell/express')
  const options = { store: REDIS ? new RedisStore(REDIS, { timeout: 10 }) : undefined, onStoreError: 'deny' }
  if (SETUP === 'prefetch') return rateLimit(Policy.fixedWindow(LIMIT, 3600).keyBy('global').prefetch(), options)
  if (SETUP !== 'plan') return rateLimit(`${LIMIT}/hour`, options)
  const plans = {
    free: [Policy.fixedWindow(LIMIT / 2, 3600).named('plan')],
    paid: [Policy.fixedWindow(LIMIT, 3600).named('plan')],
  }
  return rateLimit('1/hour', { ...options, key, policy: (req) => plans[req.get('x-plan')] })
}

function peer() {
  const { rateLimit } = require('express-rate-limit')
  const { RedisStore } = require('rate-limit-redis')
  const client = REDIS && new (require('ioredis'))(REDIS)
  const store = client ? new RedisStore({ sendCommand: (...words) => client.call(...words) }) : undefined
  if (SETUP !== 'plan') return rateLimit({ windowMs: 3_600_000, store, limit: LIMIT })
  const plans = { free: LIMIT / 2, paid: LIMIT }
  return rateLimit({ windowMs: 3_600_000, store, keyGenerator: key, limit: (req) => plans[req.get('x-plan')] })
}

const limiter = { ratewell, peer }[LIMITER]?.()
const hello = (_req, res) => res.send('hello')

if (SETUP === 'proxy') app.set('trust proxy', 1)
if (limiter && SETUP === 'plan') {
  app.get('/', limiter, hello)
} else {
  if (limiter) app.use(limiter)
  app.get('/', hello)
}
app.listen(PORT, '127.0.0.1').keepAliveTimeout = 600_000
