// A proxy that holds each client to requests and tokens a minute.
// UPSTREAM=http://127.0.0.1:8080/v1/completions node llm_proxy.mjs

import express from 'express'
import { extractKey, Limiter, Policy } from 'ratewell'

const limiter = new Limiter([
  Policy.tokenBucket(60, 60).named('requests'),
  Policy.tokenBucket(1000, 60).named('tokens'),
])
const app = express()

app.post('/v1/completions', express.json(), async (req, res) => {
  const { prompt, max_tokens: maxTokens = 256 } = req.body ?? {}
  if (typeof prompt !== 'string' || !Number.isInteger(maxTokens) || maxTokens < 1 || maxTokens > 1e6) {
    return res.status(400).json({ error: 'send a prompt, and max_tokens from 1 to 1000000' })
  }
  // A real proxy would key on the account that it has authenticated.
  const client = extractKey({ headers: req.headers, peer: req.socket.remoteAddress }, 'user')
  const reservation = await limiter.reserve(client, { cost: { tokens: Math.ceil(prompt.length / 4) + maxTokens } })
  if (!reservation.allowed) {
    if (Number.isFinite(reservation.retryAfter)) res.set('Retry-After', Math.ceil(reservation.retryAfter))
    return res.status(429).json({ error: `over the limit of ${reservation.policy}` })
  }
  let tokens = 0
  try {
    const body = JSON.stringify({ prompt, max_tokens: maxTokens })
    const reply = await fetch(process.env.UPSTREAM, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body,
    })
    const completion = await reply.json()
    tokens = completion.usage?.total_tokens ?? 0
    res.status(reply.status).json(completion)
  } finally {
    await reservation.settle({ tokens })
  }
})

app.listen(process.env.PORT ?? 3000, '127.0.0.1')
