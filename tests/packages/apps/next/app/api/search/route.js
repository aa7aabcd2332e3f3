import { rateLimit } from 'ratewell/fetch'

const limiter = rateLimit('2/hour', { trustedProxies: 1 })

export const GET = limiter.wrap(async () => Response.json({ results: [] }))
