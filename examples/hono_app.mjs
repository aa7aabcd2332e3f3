// node hono_app.mjs

import { serve } from '@hono/node-server'
import { Hono } from 'hono'
import { Gate } from 'ratewell'
import { rateLimit } from 'ratewell/fetch'

const app = new Hono()
app.use(rateLimit(Gate.fromFile(new URL('ratelimit.yaml', import.meta.url))))

app.get('/search', (c) => c.json({ results: [] }))
app.get('/health', (c) => c.text('ok'))

serve({ fetch: app.fetch, port: Number(process.env.PORT ?? 3000), hostname: '127.0.0.1' })
