import express from 'express'
import { type Decision, Limiter, Policy } from 'ratewell'
import { rateLimit } from 'ratewell/express'

export const decision: Decision = new Limiter(Policy.tokenBucket(1, 1).burst(2)).takeSync('key')
const limiter = rateLimit('1/hour', { key: (req) => req.get('user') })
express().use(limiter, (req, res) => void res.json(req.rateLimit.decision))
// @ts-expect-error
Policy.tokenBucket('1', 1)
// @ts-expect-error
rateLimit({ windowMs: 60_000, limit: 100 })
// @ts-expect-error
rateLimit({ windowMs: 60_000, max: 100, standardHeaders: true })
// @ts-expect-error
rateLimit({ limit: 100 })
// @ts-expect-error
rateLimit('1/hour', { keyGenerator: () => 'key' })
